#include "ops/core/reduce.hpp"

#include <cmath>
#include <numeric>

#include "base/strided.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/scalar_math.hpp"

namespace redpoll {
namespace {

template <class Wide>
bool beats(const ArgReduce& op, Wide candidate, Wide best) {
  if (std::isnan(candidate) || std::isnan(best)) return std::isnan(candidate) && (op.last_of_ties || !std::isnan(best));
  if (candidate == best) return op.last_of_ties;
  return (candidate > best) == (op.kind == ReduceKind::kMax);
}

// A short vector of Dims is reduced one element at a time, which keeps the result a Dim.
Value* reduce_dims(Builder& b, ReduceKind kind, Value* x) {
  Value* total = pick(b, x, 0, 0);
  for (int64_t i = 1; i < x->dim(0).constant(); ++i) total = binary(b, step_of(kind), total, pick(b, x, 0, i));
  return reshape(b, total, {1});
}

}  // namespace

void ArgReduce::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const AxisSplit split(in.shape, axis);
  with_wide_type(in.dtype, [&]<class Wide>(Wide) {
    std::array<Wide, 256> chunk;
    for (int64_t line = 0; line < split.lines(); ++line) {
      Wide best{};
      for (int64_t start = 0; start < split.length; start += std::ssize(chunk)) {
        const int64_t count = std::min<int64_t>(std::ssize(chunk), split.length - start);
        widen(in.dtype, in.data, split.start(line) + start * split.inner, split.inner, count, chunk.data());
        for (int64_t i = 0; i < count; ++i) {
          if (start + i > 0 && !beats(*this, chunk[i], best)) continue;
          best = chunk[i];
          call.output().as<int64_t>()[line] = start + i;
        }
      }
    }
  });
}

void Cumulate::evaluate(const Call& call) const {
  const TensorRef& out = call.output();
  const AxisSplit split(out.shape, axis);
  with_wide_type(out.dtype, [&]<class Wide>(Wide) {
    for (int64_t line = 0; line < split.lines(); ++line) {
      auto total = identity_of<Wide>(kind, out.dtype);
      for (int64_t i = 0; i < split.length; ++i) {
        const int64_t at = split.start(line) + (reverse ? split.length - 1 - i : i) * split.inner;
        const Wide before = total;
        const auto value = call.input(0).get<Wide>(at);
        apply(step_of(kind), &total, &value, 1);
        out.set(at, exclusive ? before : total);
      }
    }
  });
}

Value* reduce(Builder& b, ReduceKind kind, Value* x, const std::vector<int64_t>& axes, bool keep_axes) {
  validate(x->dtype() != DType::kBool || kind == ReduceKind::kMin || kind == ReduceKind::kMax,
           "the operand cannot be bool");
  AxisSet set;
  Shape shape = x->shape();
  for (const int64_t axis : axes) {
    if (x->dim(axis) != 1) set[x->axis(axis)] = true;
    shape[x->axis(axis)] = 1;
  }
  if (set.any()) {
    const bool symbolic = x->elements && x->rank() == 1 && kind != ReduceKind::kMean;
    x = symbolic ? reduce_dims(b, kind, x) : b.add(std::make_shared<Reduce>(kind, set), {x}, x->dtype(), shape);
  }
  return keep_axes ? x : squeeze(b, x, axes);
}

void Reduce::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const TensorRef& out = call.output();
  const Extents strides = dense_strides(in.shape);
  Extents block = in.shape;  // What one output element covers.
  for (int axis = 0; axis < in.rank(); ++axis) block[axis] = axes[axis] ? block[axis] : 1;
  const int64_t count = block.product();
  const LoopNest nest(block, std::array{strides});

  with_wide_type(in.dtype, [&]<class Wide>(Wide) {
    Extents position = Extents::filled(out.rank(), 0);
    for (int64_t i = 0; i < out.count(); ++i, advance(position, out.shape)) {
      auto total = identity_of<Wide>(kind, in.dtype);
      const auto add_row = [&](const Extents& row) {
        const int64_t first = dot(position, strides) + dot(row, nest.strides[0]);
        for (int64_t j = 0; j < nest.shape.back(); ++j) {
          const auto value = in.get<Wide>(first + j * nest.strides[0].back());
          apply(step_of(kind), &total, &value, 1);
        }
      };
      if (count > 0) nest.for_each_row(add_row);
      if (kind == ReduceKind::kMean && (count > 0 || is_float(in.dtype))) total /= static_cast<Wide>(count);
      out.set(i, total);
    }
  });
}

std::vector<int64_t> axes_from(const Value* x, int first) {
  std::vector<int64_t> axes(std::max(x->rank() - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value* arg_reduce(Builder& b, ReduceKind kind, Value* x, int64_t axis, bool keep_axis, bool last_of_ties) {
  Shape shape = x->shape();
  shape[x->axis(axis)] = 1;
  b.require(either(less(0, x->dim(axis)), equal(product(shape), 0)), "an empty axis has no least or greatest element");
  Value* index = b.add(std::make_shared<ArgReduce>(kind, x->axis(axis), last_of_ties), {x}, DType::kInt64, shape);
  return keep_axis ? index : squeeze(b, index, {axis});
}

Value* cumulate(Builder& b, ReduceKind kind, Value* x, int64_t axis, bool exclusive, bool reverse) {
  return b.add(std::make_shared<Cumulate>(kind, x->axis(axis), exclusive, reverse), {x}, x->dtype(), x->shape());
}

}  // namespace redpoll
