#include "import/gguf/weights.hpp"

#include "base/mapped_tensor.hpp"
#include "ops/core/decompress.hpp"

namespace redpoll::gguf {
namespace {

Tensor stored_rows(const StoredTensor& stored, std::vector<int64_t> shape, ModelSource source) {
  if (source.maps_weights && stored.file != nullptr && stored.file->mapping())
    return mapped_tensor(DType::kUInt8, std::move(shape), *stored.file, stored.bytes, source.memory);
  Tensor copy = source.memory.tensor(DType::kUInt8, std::move(shape));
  source.file = stored.file;
  source.take(stored.bytes, copy.data());
  return copy;
}

Tensor decoded_vector(const StoredTensor& stored, std::vector<int64_t> shape, const MemoryBudget& memory) {
  Tensor result = memory.tensor(DType::kFloat32, std::move(shape));
  const BlockType& type = *stored.type;
  float* next = result.values<float>().data();
  for (size_t at = 0; at < stored.bytes.size(); at += type.bytes, next += type.weights)
    type.decode(reinterpret_cast<const std::uint8_t*>(&stored.bytes[at]), next);
  count_work(std::ssize(stored.bytes));
  return result;
}

// "blk.12.attn_sinks.weight" becomes "blk.*.attn_sinks.weight", so that it is named once for all layers.
std::string without_numbers(std::string_view name) {
  std::string result;
  while (!name.empty()) {
    const std::string_view word = name.substr(0, std::min(name.find('.'), name.size() - 1) + 1);
    result +=
        word.size() > 1 && word.find_first_not_of("0123456789") == word.size() - 1 && word.back() == '.' ? "*." : word;
    name.remove_prefix(word.size());
  }
  return result;
}

}  // namespace

Weights::Weights(std::span<const StoredTensor> tensors) {
  for (const StoredTensor& tensor : tensors) {
    if (!entries_.emplace(tensor.name, Entry{&tensor}).second)
      fail<ModelError>("the tensor '{}' occurs twice", printable(tensor.name));
  }
}

Weights::Entry& Weights::entry(std::string_view name) {
  const auto found = entries_.find(name);
  validate(found != entries_.end(), "the tensor '{}' is missing", name);
  return found->second;
}

Weights::Entry& Weights::entry(std::string_view name, const Extents& shape) {
  Entry& found = entry(name);
  // Axes of extent 1 in front mean nothing, and writers may drop them.
  const auto significant = [](const Extents& extents) {
    return std::span(std::ranges::find_if(extents, [](int64_t extent) { return extent != 1; }), extents.end());
  };
  const Extents& own = found.stored->shape;
  if (!std::ranges::equal(significant(own), significant(shape)))
    fail<ModelError>("the tensor '{}' has the shape {}, but the keys call for {}", name, to_string(own),
                     to_string(shape));
  return found;
}

Value* Weights::matrix(Builder& b, std::string_view name, const Extents& shape) {
  Entry& found = entry(name, shape);
  if (found.value != nullptr) return found.value;
  const int64_t rows = shape[0] * (shape.size() == 3 ? shape[1] : 1);
  const BlockType* type = found.stored->type;
  if (type == nullptr)
    return found.value = b.graph().add_value(Type::tensor(DType::kFloat32, Shape{rows, shape.back()}));
  found.constant =
      b.graph().add_value(Type::tensor(DType::kUInt8, Shape{rows, shape.back() / type->weights * type->bytes}));
  return found.value = decompress(b, found.constant, *type);
}

Value* Weights::vector(Builder& b, std::string_view name, int64_t length) {
  Entry& found = entry(name, {length});
  if (found.value == nullptr)
    found.value = found.constant = b.graph().add_value(Type::tensor(DType::kFloat32, Shape{length}));
  return found.value;
}

void Weights::refuse_unused(std::set<std::string>& missing) const {
  for (const auto& [name, found] : entries_) {
    if (found.value == nullptr) missing.insert(text("the tensor '{}'", printable(without_numbers(name))));
  }
}

void Weights::load(const ModelSource& source) const {
  for (const auto& [name, found] : entries_) {
    if (found.constant->users.empty()) continue;
    std::vector<int64_t> shape = constant_extents(found.constant->shape()).to_vector();
    found.constant->constant = found.constant == found.value ? decoded_vector(*found.stored, shape, source.memory)
                                                             : stored_rows(*found.stored, shape, source);
  }
}

}  // namespace redpoll::gguf
