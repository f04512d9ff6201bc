#include "import/tflite/custom.hpp"

#include <flatbuffers/flexbuffers.h>

#include "base/allowance.hpp"
#include "import/custom_operators.hpp"

namespace redpoll::tflite {
namespace {

using Flex = flexbuffers::Reference;

template <class List>
std::vector<Flex> flex_items(const List& list) {
  count_structure<Flex>(list.size());
  std::vector<Flex> items;
  for (size_t i = 0; i < list.size(); ++i) items.push_back(list[i]);
  return items;
}

// Nothing unless the items are all numbers or all strings.
std::optional<Tensor> flex_attribute(const MemoryBudget& memory, const std::vector<Flex>& items, bool is_list) {
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string_view> texts;
  for (const Flex& item : items) {
    if (item.IsIntOrUint() || item.IsBool()) integers.push_back(item.AsInt64());
    if (item.IsNumeric() || item.IsBool()) reals.push_back(item.AsDouble());
    if (item.IsString()) texts.emplace_back(item.AsString().c_str(), item.AsString().length());
  }
  if (integers.size() == items.size()) return integer_attribute(memory, integers, is_list);
  if (reals.size() == items.size()) return real_attribute(memory, reals, is_list);
  if (texts.size() == items.size()) return text_attribute(memory, texts, is_list);
  return std::nullopt;
}

std::optional<Tensor> flex_attribute(const MemoryBudget& memory, const Flex& value) {
  if (value.IsBlob())
    return bytes_attribute(memory, {reinterpret_cast<const char*>(value.AsBlob().data()), value.AsBlob().size()});
  if (value.IsUntypedVector()) return flex_attribute(memory, flex_items(value.AsVector()), true);
  if (value.IsTypedVector()) return flex_attribute(memory, flex_items(value.AsTypedVector()), true);
  if (value.IsFixedTypedVector()) return flex_attribute(memory, flex_items(value.AsFixedTypedVector()), true);
  return flex_attribute(memory, {value}, false);
}

// Nothing unless the bytes are a FlexBuffer map of plain values.
std::optional<AttributeMap> flex_attributes(const MemoryBudget& memory, const std::string& options) {
  const std::vector<uint8_t> bytes(options.begin(), options.end());  // Aligned, as a FlexBuffer must be.
  std::vector<uint8_t> seen;
  if (!flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &seen) || !flexbuffers::GetRoot(bytes).IsMap())
    return std::nullopt;
  const flexbuffers::Map map = flexbuffers::GetRoot(bytes).AsMap();
  if (map.Keys().size() != map.size()) return std::nullopt;
  AttributeMap attributes;
  for (size_t i = 0; i < map.size(); ++i) {
    const std::optional<Tensor> value = flex_attribute(memory, map.Values()[i]);
    // The verifier does not promise that a key ends within the buffer.
    const auto start = static_cast<size_t>(reinterpret_cast<const uint8_t*>(map.Keys()[i].AsKey()) - bytes.data());
    if (!value || start >= options.size()) return std::nullopt;
    const std::string_view key = options.c_str() + start;
    count_structure(key.size());
    attributes[printable(key)] = *value;
  }
  return attributes;
}

AttributeMap custom_attributes(const MemoryBudget& memory, const std::string& options) {
  if (options.empty()) return {};
  if (std::optional<AttributeMap> attributes = flex_attributes(memory, options)) return *std::move(attributes);
  return {{"options", bytes_attribute(memory, options)}};
}

}  // namespace

Values lower_custom(Builder& b, Operation& n) {
  Values inputs;
  std::vector<const Quantization*> quantizations;
  for (size_t i = 0; i < n.input_count(); ++i) {
    inputs.push_back(n.optional(i));
    if (inputs[i] != nullptr && (n.input(i).variable || n.input(i).kind == TensorDef::Kind::kHandle))
      fail<UnsupportedError>("variables");
    quantizations.push_back(inputs[i] != nullptr ? n.encoding(i).quantization.get() : nullptr);
  }
  const auto node =
      std::make_shared<CustomNode>(CustomNode{n.def().custom, custom_attributes(b.memory(), n.def().custom_options)});
  return custom(b, node, inputs, n.output_count(), quantizations);
}

}  // namespace redpoll::tflite
