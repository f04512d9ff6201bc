#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

// A costly operator on 16-bit floats runs in float32 and rounds once, as its plain evaluation does.
Value* widen_halves(Builder& b, const Node& node) {
  const Value* out = node.output();
  const bool is_costly = node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr || node.as<Pool>() != nullptr ||
                         node.as<Reduce>() != nullptr || node.as<Softmax>() != nullptr || node.as<Norm>() != nullptr;
  if (!is_costly || !is_float(out->dtype()) || size_of(out->dtype()) != 2) return nullptr;
  Values operands;
  for (Value* input : node.inputs) operands.push_back(at_least_float32(b, input));
  return cast(b, b.add(std::static_pointer_cast<const Operator>(node.op), operands, DType::kFloat32, out->shape()),
              out->dtype());
}

// The kernel reduces one run of neighbouring axes.
Value* reduce_by_runs(Builder& b, const Reduce& op, Value* x) {
  std::vector<int64_t> run;
  for (int axis = x->rank() - 1; axis >= 0; --axis) {
    if (op.axes[axis]) {
      run.push_back(axis);
    } else if (x->dim(axis) != 1) {
      x = reduce(b, op.kind, x, std::exchange(run, {}));
    }
  }
  return reduce(b, op.kind, x, run);
}

// Several filters for each channel are a depthwise convolution of the channels repeated.
Value* repeat_channels(Builder& b, const Conv& op, const Values& operands) {
  constexpr int64_t kMaxRepeats = 8;  // From here on, the filters of a group fill enough of a vector.
  Value* x = operands[0];
  const int64_t filters = operands[1]->dim(0).constant();
  const int64_t repeats = filters / op.groups;
  if (op.groups == 1 || operands[1]->dim(-1) != 1 || repeats <= 1 || repeats > kMaxRepeats) return nullptr;
  Shape shape = x->shape();
  shape.back() = filters;
  const auto repeated = [&](Value* value) {
    return reshape(b, broadcast_to(b, unsqueeze(b, value, {-1}), {repeats}), shape);
  };
  const bool is_centered =
      x->made_by<Dequantize>() != nullptr && is_integer(x->dtype()) && x->producer->inputs[1]->rank() == 0;
  x = is_centered ? centered(b, repeated(x->producer->inputs[0]), x->producer->inputs[1], x->dtype()) : repeated(x);
  return conv(b, x, operands[1], operands.size() > 2 ? operands[2] : nullptr, op.window, filters);
}

// The kernel needs dense rows.
Value* softmax_on_rows(Builder& b, const Softmax& op, Value* x) {
  if (product(std::span(x->shape()).subspan(op.axis + 1)) == 1) return nullptr;
  return move_axis(b, softmax(b, move_axis(b, x, op.axis, -1), -1, op.logarithmic), -1, op.axis);
}

}  // namespace

void legalize(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) { return widen_halves(b, node); });
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (const auto* op = node.as<Conv>()) return repeat_channels(b, *op, node.inputs);
    if (!is_float32(node.output())) return nullptr;
    if (const auto* op = node.as<Reduce>()) return reduce_by_runs(b, *op, node.inputs[0]);
    if (const auto* op = node.as<Softmax>()) return softmax_on_rows(b, *op, node.inputs[0]);
    return nullptr;
  });
}

}  // namespace redpoll::cpu
