#include "onnxruntime/metadata.hpp"

#include "onnxruntime/allocator.hpp"
#include "onnxruntime/session.hpp"

namespace redpoll::ort {
namespace {

char* standard_field(const Metadata& metadata, const char* key, OrtAllocator& allocator) {
  const auto found = metadata.standard.find(key);
  return allocate_text(allocator, found != metadata.standard.end() ? Text(found->second) : "").release();
}

}  // namespace

void SessionGetModelMetadata(const OrtSession& session, OrtModelMetadata*& out) {
  out = new OrtModelMetadata{session.model->metadata()};
}

void ModelMetadataGetProducerName(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
  out = standard_field(metadata, "producer", allocator);
}

void ModelMetadataGetGraphName(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
  out = standard_field(metadata, "graph", allocator);
}

void ModelMetadataGetDomain(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
  out = standard_field(metadata, "domain", allocator);
}

void ModelMetadataGetDescription(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
  out = standard_field(metadata, "description", allocator);
}

void ModelMetadataGetGraphDescription(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
  out = standard_field(metadata, "graph description", allocator);
}

void ModelMetadataGetVersion(const OrtModelMetadata& metadata, int64_t& out) {
  const auto found = metadata.standard.find("version");
  out = found != metadata.standard.end() ? std::stoll(found->second) : kInt64Max;
}

void ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata& metadata, OrtAllocator& allocator, Text key,
                                          char*& out) {
  const auto found = metadata.custom.find(std::string(key));
  out = found != metadata.custom.end() ? allocate_text(allocator, found->second).release() : nullptr;
}

void ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& keys,
                                           int64_t& count) {
  std::vector<Allocated<char>> copies;
  for (const auto& [key, value] : metadata.custom) copies.push_back(allocate_text(allocator, key));
  keys = hand_over(allocator, std::move(copies));
  count = std::ssize(metadata.custom);
}

}  // namespace redpoll::ort
