// The caller's own operators. As dynamic operators they are never folded, fused or widened, so a kernel runs each time
// its node does, on the thread that called `run`, and with the types that the file gives.
#include "ops/core/custom.hpp"

#include <algorithm>

#include "base/dtype.hpp"

namespace redpoll {
namespace {

// Runs the caller's code, and reports whatever it throws as an E.
template <class E, class Action>
auto calling_out(std::string_view part, const Action& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail<E>("its {} failed: {}", part, error.what());
  } catch (...) {
    if (!std::current_exception()) throw;  // The thread is being ended, which is no exception of C++.
    fail<E>("its {} failed", part);
  }
}

struct InputAxis {
  size_t input;
  size_t axis;
};

/// The axes that have each name. Sizes that need not agree may share one.
using NamedAxes = std::map<std::string, std::vector<InputAxis>>;

struct CallOut final : DynamicOperator {
  std::string_view name() const override { return "Custom"; }

  std::vector<Data> evaluate(std::span<const Data> operands, const Host& host) const override {
    std::vector<std::optional<Tensor>> inputs;
    for (auto next = operands.begin(); const bool is_given : given)
      inputs.push_back(is_given ? std::optional((next++)->tensor()) : std::nullopt);
    const std::vector<Tensor> outputs =
        calling_out<InputError>("kernel", [&] { return node->op->kernel(inputs, node->attributes); });
    Watch::check();
    if (outputs.size() != promised.size())
      fail<InputError>("its kernel gave {} outputs, but its shape rule gave {}", outputs.size(), promised.size());
    std::vector<Data> results;
    for (size_t i = 0; i < output_count; ++i) {
      check(i, outputs[i], inputs);
      results.emplace_back(host.memory().keep(outputs[i]));
    }
    return results;
  }

  // The steps after this one take the shape rule on trust.
  void check(size_t index, const Tensor& output, std::span<const std::optional<Tensor>> inputs) const {
    const TensorInfo& info = promised[index];
    const std::vector<int64_t>& shape = output.shape();
    const auto refuse = [&](const std::string& wanted) {
      fail<InputError>("its kernel gave {}{} for output {}, but by its shape rule {}", name_of(output.dtype()),
                       to_string(shape), index, wanted);
    };
    check_rank(shape.size());
    if (output.dtype() != *info.dtype) refuse(text("the type is {}", name_of(*info.dtype)));
    if (!info.shape) return;
    if (shape.size() != info.shape->size()) refuse(text("the rank is {}", info.shape->size()));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::vector<int64_t> allowed = extents_for((*info.shape)[axis], inputs);
      if (!allowed.empty() && std::ranges::count(allowed, shape[axis]) == 0)
        refuse(text("axis {} has the extent {}", axis, allowed[0]));
    }
  }

  // None if any will do.
  std::vector<int64_t> extents_for(const Dimension& dimension, std::span<const std::optional<Tensor>> inputs) const {
    const auto* size = std::get_if<std::string>(&dimension);
    if (size == nullptr) return {std::get<int64_t>(dimension)};
    std::vector<int64_t> extents;
    if (size->empty()) return extents;
    for (const InputAxis& place : named_axes.at(*size)) extents.push_back(inputs[place.input]->shape()[place.axis]);
    return extents;
  }

  std::shared_ptr<const CustomNode> node;
  std::vector<bool> given;  // For each of the node's inputs, whether it is among the operands.
  NamedAxes named_axes;
  std::vector<TensorInfo> promised;
  size_t output_count = 0;
};

// Adds the sizes that vary to `named_axes`.
TensorInfo info_for_rule(const Value* input, size_t index, NamedAxes& named_axes) {
  if (!input->type.is_ranked_tensor()) fail<UnsupportedError>("an input of {}", to_string(input->type));
  std::vector<Dimension> shape;
  for (const Dim& dim : input->shape()) {
    if (!dim.is_constant()) named_axes[to_string(dim)].push_back({index, shape.size()});
    shape.push_back(dim.is_constant() ? Dimension(dim.constant()) : to_string(dim));
  }
  return {text("input {}", index), input->dtype(), std::move(shape)};
}

Dim dim_from_rule(Builder& b, const Dimension& dimension, const Values& inputs, const NamedAxes& named_axes) {
  if (const auto* extent = std::get_if<int64_t>(&dimension)) {
    validate(*extent >= 0, "its shape rule gave the extent {}", *extent);
    return *extent;
  }
  const auto& size = std::get<std::string>(dimension);
  if (size.empty()) return b.new_extent();
  const auto found = named_axes.find(size);
  validate(found != named_axes.end(),
           "its shape rule gave the size '{}', which no input has; leave a size open if it is computed from others",
           size);
  const auto dim_at = [&](const InputAxis& place) { return inputs[place.input]->shape()[place.axis]; };
  const Dim first = dim_at(found->second[0]);
  const bool is_clear = std::ranges::all_of(found->second, [&](const InputAxis& x) { return dim_at(x) == first; });
  return is_clear ? first : b.graph().dims()->symbol(size);
}

Type type_from_rule(Builder& b, const TensorInfo& info, const Values& inputs, const NamedAxes& named_axes) {
  validate(info.dtype && static_cast<int>(*info.dtype) < kDTypeCount, "its shape rule gave an output no type");
  validate(!info.is_sequence && !info.is_optional && !info.key_dtype,
           "its shape rule gave an output that is no tensor");
  if (!info.shape) return Type::tensor(*info.dtype, std::nullopt);
  check_rank(info.shape->size());
  Shape shape;
  for (const Dimension& dimension : *info.shape) shape.push_back(dim_from_rule(b, dimension, inputs, named_axes));
  return Type::tensor(*info.dtype, std::move(shape));
}

}  // namespace

Values custom(Builder& b, std::shared_ptr<const CustomNode> node, const Values& inputs, size_t output_count,
              std::span<const Quantization* const> quantizations) {
  const auto op = std::make_shared<CallOut>();
  std::vector<std::optional<TensorInfo>> infos(inputs.size());
  Values operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    op->given.push_back(inputs[i] != nullptr);
    if (inputs[i] == nullptr) continue;
    operands.push_back(inputs[i]);
    TensorInfo& info = infos[i].emplace(info_for_rule(inputs[i], i, op->named_axes));
    if (i < quantizations.size() && quantizations[i] != nullptr) info.quantization = *quantizations[i];
  }
  op->promised = calling_out<ModelError>("shape rule", [&] { return node->op->shape_rule(infos, node->attributes); });
  validate(op->promised.size() >= output_count, "its shape rule gave {} outputs, but the node has {}",
           op->promised.size(), output_count);
  op->node = std::move(node);
  op->output_count = output_count;

  const auto known_sizes = b.graph().dims()->size();
  std::vector<Type> results;
  for (size_t i = 0; i < output_count; ++i)
    results.push_back(type_from_rule(b, op->promised[i], inputs, op->named_axes));
  Node& added = b.add_unfolded(op, std::move(operands), std::move(results));
  added.binds_symbols = b.graph().dims()->size() > known_sizes;
  return added.outputs;
}

}  // namespace redpoll
