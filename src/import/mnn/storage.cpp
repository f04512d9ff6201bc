#include "import/mnn/storage.hpp"

namespace redpoll::mnn {
namespace {

struct Types {
  DType computed;
  DType stored;
};

const Types& types_of(fb::Element element) {
  using enum DType;
  using E = fb::Element;
  static const std::map<E, Types> known{
      {E::Float, {kFloat32, kFloat32}}, {E::Double, {kFloat32, kFloat32}}, {E::Half, {kFloat32, kFloat16}},
      {E::Int32, {kInt32, kInt32}},     {E::QInt32, {kInt32, kInt32}},     {E::BFloat16, {kFloat32, kBFloat16}},
      {E::Int64, {kInt32, kInt32}},     {E::Bool, {kInt32, kInt32}},       {E::Int8, {kInt8, kInt8}},
      {E::QInt8, {kInt8, kInt8}},       {E::UInt8, {kUInt8, kUInt8}},      {E::QUInt8, {kUInt8, kUInt8}},
      {E::Int16, {kInt16, kInt16}},     {E::QInt16, {kInt16, kInt16}},     {E::UInt16, {kUInt16, kUInt16}},
      {E::QUInt16, {kUInt16, kUInt16}}};
  const auto found = known.find(element);
  if (found == known.end()) {
    fail<UnsupportedError>("the element type {} ({})", static_cast<int>(element), fb::EnumNameElement(element));
  }
  return found->second;
}

}  // namespace

std::vector<int64_t> integers_of(const List<std::int32_t>* list) {
  const std::vector<std::int32_t> items = items_of(list);
  return {items.begin(), items.end()};
}

std::string string_of(const flatbuffers::String* string) {
  count_structure(sizeof(std::string) + bytes_of<char>(string).size());
  return printable(bytes_of<char>(string));
}

std::vector<std::string> strings_of(const List<flatbuffers::Offset<flatbuffers::String>>* list) {
  std::vector<std::string> strings;
  for (const flatbuffers::String* string : items_of(list)) strings.push_back(string_of(string));
  return strings;
}

DType dtype_from(fb::Element element) { return types_of(element).computed; }

std::string_view Storage::locate(std::string_view own, const List<int64_t>* external, size_t index) {
  // The verifier does not promise that 64-bit elements are aligned.
  const Tensor numbers = vector(DType::kInt64, bytes_of(external));
  if (!own.empty() || index + 1 >= numbers.size()) return own;
  if (weights_ == nullptr) {
    weights_ = source_.open_beside((source_.path.empty() ? "model.mnn" : source_.path.filename().string()) + ".weight");
  }
  std::string_view rest = weights_->bytes();
  std::string_view part;
  for (const int64_t size : numbers.values<int64_t>().first(index + 2)) {
    validate(size >= 0 && size <= std::ssize(rest), "the weights file is too short: it has {} bytes",
             weights_->bytes().size());
    part = rest.substr(0, size);
    rest.remove_prefix(size);
  }
  return part;
}

Tensor Storage::vector(DType dtype, std::string_view bytes) const {
  validate(bytes.size() % size_of(dtype) == 0, "{} bytes are no array of {}", bytes.size(), name_of(dtype));
  Tensor result = memory().tensor(dtype, {static_cast<int64_t>(bytes.size() / size_of(dtype))});
  source_.take(bytes, result.data());
  if (weights_ != nullptr) weights_->release(bytes);
  return result;
}

Tensor Storage::elements(const fb::Blob& blob, int64_t count) {
  DType dtype = types_of(blob.element()).stored;
  // At most one of the lists is filled.
  std::string_view own;
  for (const std::string_view list :
       {bytes_of(blob.uint8s()), bytes_of(blob.int8s()), bytes_of(blob.int32s()), bytes_of(blob.floats())}) {
    if (!list.empty()) own = list;
  }
  if (own.empty() && blob.element() == fb::Element::Int64 && blob.int64s() != nullptr) {
    own = bytes_of(blob.int64s());
    dtype = DType::kInt64;
  }
  const std::string_view bytes = count == 0 ? std::string_view() : locate(own, blob.external(), 0);
  const auto size = static_cast<int64_t>(size_of(dtype));
  validate(std::ssize(bytes) / size >= count, "a constant of shape {} has {} elements, and needs {}",
           to_string(integers_of(blob.dims())), std::ssize(bytes) / size, count);
  const std::string_view part = bytes.substr(0, count * size);
  const std::optional<Tensor> mapped = source_.map(dtype, {count}, part);
  return mapped ? *mapped : vector(dtype, part);
}

}  // namespace redpoll::mnn
