#include "import/mnn/custom.hpp"

#include "import/custom_operators.hpp"

namespace redpoll::mnn {
namespace {

Tensor list_attribute(const MemoryBudget& memory, const fb::AttributeList& list) {
  if (!bytes_of(list.reals()).empty()) {
    const std::vector<float> reals = items_of(list.reals());
    return real_attribute(memory, std::vector<double>(reals.begin(), reals.end()), true);
  }
  std::vector<std::string_view> texts;
  for (const flatbuffers::String* item : items_of(list.strings())) texts.push_back(bytes_of<char>(item));
  if (!texts.empty()) return text_attribute(memory, texts, true);
  std::vector<int64_t> integers = integers_of(list.integers());
  for (const int64_t truth : items_of(list.truths())) integers.push_back(truth);
  for (const int64_t element : items_of(list.elements())) integers.push_back(element);
  return integer_attribute(memory, integers, true);
}

Tensor blob_attribute(Storage& storage, const fb::Blob& blob) {
  if (blob.format() == Format::NC4HW4) fail<UnsupportedError>("an attribute that is stored as NC4HW4");
  const std::vector<int64_t> shape = integers_of(blob.dims());
  validate(std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; }), "an attribute has the shape {}",
           to_string(shape));
  const Tensor stored = storage.elements(blob, checked_count(shape));
  count_structure(kBytesPerListedTensor + stored.size());
  return {stored.dtype(), shape, stored.data(), stored.owner()};
}

// An attribute does not say which of its fields counts. Converters write empty strings and lists beside a number, and
// a number that is zero is not stored.
Tensor custom_attribute(Storage& storage, const fb::Attribute& attribute) {
  const MemoryBudget& memory = storage.memory();
  if (attribute.function() != nullptr) fail<UnsupportedError>("an attribute that is a function");
  if (attribute.tensor() != nullptr) return blob_attribute(storage, *attribute.tensor());
  if (attribute.real() != 0) return real_attribute(memory, std::array<double, 1>{attribute.real()}, false);
  for (const int64_t number : {attribute.integer(), static_cast<int>(attribute.truth()), attribute.element()}) {
    if (number != 0) return integer_attribute(memory, std::array{number}, false);
  }
  const std::string_view word = bytes_of<char>(attribute.text());
  if (word.empty() && attribute.list() != nullptr) return list_attribute(memory, *attribute.list());
  if (attribute.text() != nullptr) return text_attribute(memory, std::array{word}, false);
  return integer_attribute(memory, std::array<int64_t, 1>{0}, false);
}

}  // namespace

std::string custom_name(const fb::Op& op) {
  if (op.type() == fb::OpType::Extra && op.options_as_Extra() != nullptr)
    return string_of(op.options_as_Extra()->type());
  if (op.type() == fb::OpType::Plugin && op.options_as_Plugin() != nullptr)
    return string_of(op.options_as_Plugin()->type());
  return {};
}

Lowering read_custom(Operation& n) {
  const auto node =
      std::make_shared<CustomNode>(CustomNode{find_custom_operator(n.storage.source(), custom_name(n.op))});
  const auto* extra = n.find<fb::Extra>();
  if (extra != nullptr && !bytes_of(extra->data()).empty())
    node->attributes["options"] = bytes_attribute(n.storage.memory(), bytes_of(extra->data()));
  for (const auto* attribute : items_of(extra != nullptr ? extra->attributes() : n.options<fb::Plugin>().attributes()))
    node->attributes[string_of(attribute->name())] = custom_attribute(n.storage, *attribute);
  return
      [node, outputs = n.output_count()](Builder& b, const Operands& x) { return custom(b, node, x.values, outputs); };
}

}  // namespace redpoll::mnn
