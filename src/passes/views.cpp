#include "passes/views.hpp"

#include "ops/core/reshape.hpp"
#include "passes/pattern.hpp"

namespace redpoll {
namespace {

// A reshape has strides if it only splits axes, and adds or drops those of extent 1.
std::optional<StridedView> reshaped_view(const StridedView& from, const Shape& shape) {
  StridedView view{shape, Shape(shape.size(), 0), from.offset};
  size_t next = shape.size();
  for (size_t axis = from.shape.size(); axis-- > 0;) {
    for (Dim covered = 1; covered != from.shape[axis]; covered = covered * shape[next]) {
      if (next-- == 0) return std::nullopt;
      view.strides[next] = covered * from.strides[axis];
    }
  }
  return product(std::span(shape).first(next)) == 1 ? std::optional(view) : std::nullopt;
}

// The view that is the node's result, given that of its operand.
std::optional<StridedView> moved_view(const Node& node, const StridedView& from) {
  const Shape& shape = node.output()->shape();
  if (node.as<Reshape>() != nullptr) return reshaped_view(from, shape);
  if (const auto* op = node.as<Transpose>()) return {{shape, permuted(from.strides, op->permutation), from.offset}};
  const auto* op = node.as<Slice>();
  if (op == nullptr) return broadcast_view(from, shape);
  StridedView view{shape, Shape(shape.size(), 0), from.offset};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    view.offset = view.offset + op->begin[axis] * from.strides[axis];
    view.strides[axis] = shape[axis] == 1 ? 0 : op->step[axis] * from.strides[axis];
  }
  return view;
}

}  // namespace

Traced whole_view(Value* value) {
  StridedView view{value->shape(), value->shape(), 0};
  for (int axis = 0; axis < value->rank(); ++axis)
    view.strides[axis] = product(std::span(view.shape).subspan(axis + 1));
  return {value, view};
}

StridedView broadcast_view(const StridedView& from, const Shape& shape) {
  StridedView view{shape, Shape(shape.size(), 0), from.offset};
  const size_t added = shape.size() - from.shape.size();
  for (size_t axis = 0; axis < from.shape.size(); ++axis) {
    const Dim& stride = from.strides[axis];
    const bool stays = from.shape[axis] == shape[added + axis];
    view.strides[added + axis] = stays ? stride : select(equal(from.shape[axis], 1), 0, stride);
  }
  return view;
}

Traced trace_view(Value* value, FunctionRef<bool(const Value*)> passes, FunctionRef<bool(const StridedView&)> suits) {
  using pattern::op;
  constexpr size_t kMaxMoves = 8;
  static const Pattern movement = op<Transpose>() | op<Slice>() | op<Reshape>() | op<Broadcast>();
  Values path{value};
  while (path.size() <= kMaxMoves && movement.match(path.back()) && passes(path.back()))
    path.push_back(path.back()->producer->inputs[0]);
  for (; path.size() > 1; path.pop_back()) {
    std::optional<StridedView> view = whole_view(path.back()).view;
    for (size_t i = path.size() - 1; view && i-- > 0;) view = moved_view(*path[i]->producer, *view);
    if (view && suits(*view)) return {path.back(), *view};
  }
  return whole_view(value);
}

}  // namespace redpoll
