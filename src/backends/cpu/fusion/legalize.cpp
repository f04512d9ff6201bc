#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/resize.hpp"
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

bool is_narrow_integer(const Value* x) { return is_integer(x->dtype()) && size_of(x->dtype()) < 4; }

// Only float32 has a mean of its own, and narrow integers have no arithmetic.
Value* legal_reduce(Builder& b, const Reduce& op, Value* x, const Value* out) {
  const DType dtype = x->dtype();
  if (dtype == DType::kUInt64) return nullptr;
  if (op.kind != ReduceKind::kMean || is_float32(x)) {
    const bool widens = (is_narrow_integer(x) || dtype == DType::kUInt32) && product(x->shape()).lower() > 0;
    return cast(b, reduce_by_runs(b, op, widens ? cast(b, x, size_of(dtype) < 4 ? DType::kInt32 : DType::kInt64) : x),
                dtype);
  }
  Dim count = 1;
  for (int axis = 0; axis < x->rank(); ++axis) count = count * (op.axes[axis] ? x->dim(axis) : 1);
  const DType wide = is_float(dtype) ? DType::kFloat64 : DType::kInt64;
  Value* sums = reduce_by_runs(b, {ReduceKind::kSum, op.axes}, cast(b, x, wide));
  return cast(b, div(b, sums, cast(b, b.from_dim(is_float(dtype) ? count : max(count, 1)), wide)), out->dtype());
}

// The kernel takes float32. Of wider elements, the best is found first, and then the places that hold it.
Value* legal_arg_reduce(Builder& b, const ArgReduce& op, Value* x) {
  if (is_float32(x) || x->dtype() == DType::kUInt64) return nullptr;
  if (size_of(x->dtype()) < 4)
    return arg_reduce(b, op.kind, cast(b, x, DType::kFloat32), op.axis, true, op.last_of_ties);
  Value* is_best = binary(b, BinaryKind::kEqual, x, reduce(b, op.kind, x, {op.axis}));
  if (is_float(x->dtype()))
    is_best = binary(b, BinaryKind::kOr, is_best, unary(b, UnaryKind::kNot, binary(b, BinaryKind::kEqual, x, x)));
  Value* places = select(b, is_best, along_axis(b, iota(b, x->dim(op.axis)), op.axis, x->rank()),
                         b.from_dim(op.last_of_ties ? -1 : kInt64Max));
  return reduce(b, op.last_of_ties ? ReduceKind::kMax : ReduceKind::kMin, places, {op.axis});
}

// The kernel takes float32, in dense rows or, but for the logarithm, in columns that fill vectors.
Value* legal_softmax(Builder& b, const Softmax& op, Value* x) {
  constexpr int64_t kMinColumns = 8;
  if (x->dtype() == DType::kFloat64 && !op.logarithmic) {
    Value* weights = unary(b, UnaryKind::kExp, sub(b, x, reduce(b, ReduceKind::kMax, x, {op.axis})));
    return div(b, weights, reduce(b, ReduceKind::kSum, weights, {op.axis}));
  }
  const Dim inner = product(std::span(x->shape()).subspan(op.axis + 1));
  if (!is_float32(x) || inner == 1 || (!op.logarithmic && inner.upper() >= kMinColumns)) return nullptr;
  return move_axis(b, softmax(b, move_axis(b, x, op.axis, -1), -1, op.logarithmic), -1, op.axis);
}

// Released programs count on a timeout to stop larger windows, which by axes would be done before it.
bool may_separate(const Pool& op) {
  constexpr double kMaxTaps = 1 << 16;
  return op.kind != PoolKind::kArgMax && op.window.taps() <= kMaxTaps;
}

// Pooling is separable. So the axes of a plane are pooled one at a time, and those after each serve as its channels.
Value* pool_by_axes(Builder& b, const Pool& op, Value* x, const Shape& result) {
  Shape shape = x->shape();
  for (int axis = 0; axis < op.window.rank(); ++axis) {
    Window window({op.window.size[axis]});
    window.stride = {op.window.stride[axis]};
    window.dilation = {op.window.dilation[axis]};
    window.pad_begin = {op.window.pad_begin[axis]};
    window.pad_end = {op.window.pad_end[axis]};
    const std::span all(shape);
    Shape line{product(all.first(axis + 2)), shape[axis + 2], product(all.subspan(axis + 3))};
    x = reshape(b, x, line);
    line[1] = shape[axis + 2] = result[axis + 2];
    x = b.add(std::make_shared<Pool>(op.kind, window), {x}, x->dtype(), line);
  }
  return reshape(b, x, shape);
}

// An image that is channels-first before and after its pooling stays so.
Value* pool_planes(Builder& b, const Value* out) {
  static const Pattern planes = Pattern().where(is_float32), pixels = pattern::op<Transpose>({planes}).used_once();
  static const Pattern pooled = pattern::op<Pool>({pixels}, may_separate).used_once();
  static const Pattern whole = pattern::op<Transpose>({pooled});
  const Match m = whole.match(out);
  if (!m) return nullptr;
  Permutation order = identity_permutation(out->rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  if (m.op<Transpose>(pixels).permutation != order || m.op<Transpose>(whole).permutation != inverse(order))
    return nullptr;
  b.set_origin(m.node(pooled).origin);
  return pool_by_axes(b, m.op<Pool>(pooled), m[planes], out->shape());
}

Value* legal_pool(Builder& b, const Node& node) {
  const Pool& op = *node.as<Pool>();
  Value* x = node.inputs[0];
  if (!may_separate(op) || !fits_float32(x->dtype())) return nullptr;
  const Shape& result = node.output()->shape();
  if (op.window.rank() == 1 || (x->dim(-1) != 1 && op.window.rank() <= (is_float32(x) ? 3 : 2))) return nullptr;
  const auto with_plane = [](Shape shape) {
    shape.insert(shape.begin(), 1);
    return shape;
  };
  return reshape(b, pool_by_axes(b, op, reshape(b, x, with_plane(x->shape())), with_plane(result)), result);
}

// The kernel widens the lines of its last axis as it reads them.
Value* resize_narrow_elements(Builder& b, const Node& node) {
  static const Pattern narrow = Pattern().where([](const Value* x) { return fits_float32(x->dtype()); });
  static const Pattern numbers,
      resized = pattern::op<Resize>({pattern::op<Cast>({narrow}).used_once(), numbers}).where(is_float32);
  const Match m = resized.match(node.output());
  const Resize& op = *node.as<Resize>();
  if (!m || op.how.filter == Interpolation::Filter::kNearest || op.axis != node.output()->rank() - 1) return nullptr;
  return b.add_unfolded(node.op, {m[narrow], m[numbers]}, node.output_types()).output();
}

// Its kernels take neither a bias nor bounds.
Value* legal_float64(Builder& b, const Node& node) {
  const Values& in = node.inputs;
  if (node.as<MatMul>() != nullptr && in.size() > 2) return add(b, matmul(b, in[0], in[1]), in[2]);
  const auto* op = node.as<Unary>();
  if (op == nullptr || op->function.kind != UnaryKind::kClamp) return nullptr;
  return binary(b, BinaryKind::kMin, binary(b, BinaryKind::kMax, in[0], op->function.alpha), op->function.beta);
}

}  // namespace

void legalize(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (const auto* op = node.as<Conv>()) return repeat_channels(b, *op, node.inputs);
    if (const auto* op = node.as<Reduce>()) return legal_reduce(b, *op, node.inputs[0], node.output());
    if (const auto* op = node.as<ArgReduce>()) return legal_arg_reduce(b, *op, node.inputs[0]);
    if (const auto* op = node.as<Softmax>()) return legal_softmax(b, *op, node.inputs[0]);
    if (node.as<Pool>() != nullptr) return legal_pool(b, node);
    if (node.as<Transpose>() != nullptr) return pool_planes(b, node.output());
    if (node.as<Resize>() != nullptr) return resize_narrow_elements(b, node);
    const Type& type = node.output()->type;
    return type.is_ranked_tensor() && type.dtype == DType::kFloat64 ? legal_float64(b, node) : nullptr;
  });
}

}  // namespace redpoll::cpu
