#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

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
  static const Pattern integers, zero, only_centered = pattern::op<Dequantize>({integers, zero});
  const Match m = only_centered.match(x);
  x = m && m[zero]->rank() == 0 ? centered(b, repeated(m[integers]), m[zero], x->dtype()) : repeated(x);
  return conv(b, x, operands[1], operands.size() > 2 ? operands[2] : nullptr, op.window, filters);
}

// The kernel needs dense rows.
Value* softmax_on_rows(Builder& b, const Softmax& op, Value* x) {
  if (product(std::span(x->shape()).subspan(op.axis + 1)) == 1) return nullptr;
  return move_axis(b, softmax(b, move_axis(b, x, op.axis, -1), -1, op.logarithmic), -1, op.axis);
}

}  // namespace

void legalize(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (const auto* op = node.as<Conv>()) return repeat_channels(b, *op, node.inputs);
    if (!is_float32(node.output())) return nullptr;
    if (const auto* op = node.as<Reduce>()) return reduce_by_runs(b, *op, node.inputs[0]);
    if (const auto* op = node.as<Softmax>()) return softmax_on_rows(b, *op, node.inputs[0]);
    return nullptr;
  });
}

}  // namespace redpoll::cpu
