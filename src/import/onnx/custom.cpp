#include "import/onnx/custom.hpp"

#include "import/custom_operators.hpp"

namespace redpoll::onnx {
namespace {

// An empty list or string shows only in the attribute's declared kind.
Tensor custom_attribute(const MemoryBudget& memory, const Operation& n, const std::string& name) {
  switch (n.node().attributes.at(name).kind) {
    case Attribute::Kind::kInteger:
      return integer_attribute(memory, std::array{n.integer(name)}, false);
    case Attribute::Kind::kReal:
      return real_attribute(memory, std::array<double, 1>{n.real(name)}, false);
    case Attribute::Kind::kText:
      return text_attribute(memory, std::array<std::string_view, 1>{n.text(name)}, false);
    case Attribute::Kind::kTensor:
    case Attribute::Kind::kSparseTensor:
      return n.tensor(name);
    case Attribute::Kind::kIntegers:
      return integer_attribute(memory, n.integers(name), true);
    case Attribute::Kind::kReals: {
      const std::vector<float> reals = n.reals(name);
      return real_attribute(memory, std::vector<double>(reals.begin(), reals.end()), true);
    }
    case Attribute::Kind::kTexts: {
      const std::vector<std::string> texts = n.texts(name);
      return text_attribute(memory, std::vector<std::string_view>(texts.begin(), texts.end()), true);
    }
  }
  fail<UnsupportedError>("the attribute {}, which is no number, string, list of those or tensor,", name);
}

}  // namespace

Values lower_custom(Builder& b, const Operation& n) {
  const auto node = std::make_shared<CustomNode>(CustomNode{n.node().custom});
  for (const auto& [name, attribute] : n.node().attributes)
    node->attributes[name] = custom_attribute(b.memory(), n, name);
  Values inputs;
  for (size_t i = 0; i < n.node().inputs.size(); ++i) inputs.push_back(n.optional(i));
  size_t outputs = n.output_count();
  while (outputs > 0 && !n.wants(outputs - 1)) --outputs;
  return custom(b, node, inputs, outputs);
}

}  // namespace redpoll::onnx
