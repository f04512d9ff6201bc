#include "ops/special/windows.hpp"

#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

AxisSet distinct_axes(const std::vector<int64_t>& axes, int64_t rank) {
  check_rank(rank);
  AxisSet set;
  for (const int64_t axis : axes) {
    validate(axis >= 0 && axis < rank && !set[axis], "axis {} is repeated, or is not one of {}", axis, rank);
    set.set(axis);
  }
  return set;
}

// Sees the data as a matrix, so that each window is a list of whole rows. The axes that windows cover whole come last,
// and make up a row.
class WindowRows {
 public:
  WindowRows(Builder& b, const Value* data, Value* indices, const WindowAddressing& how)
      : b_(b),
        how_(how),
        shape_(data->shape()),
        indexed_(distinct_axes(how.indexed_axes, data->rank())),
        dropped_(distinct_axes(how.dropped_axes, data->rank())) {
    validate_integer(indices, "an index");
    validate(how.tuple_axis >= 0 && how.tuple_axis <= indices->rank(), "the indices have no axis {}", how.tuple_axis);
    validate(
        how.window_axes.size() + how.dropped_axes.size() == shape_.size() && std::ranges::is_sorted(how.window_axes),
        "the axes of the windows do not match those of the data");
    indices =
        how.tuple_axis == indices->rank() ? unsqueeze(b, indices, {-1}) : move_axis(b, indices, how.tuple_axis, -1);
    b.require(equal(indices->dim(-1), std::ssize(how.indexed_axes)), "tuples of {} indices cannot address {} axes",
              {indices->dim(-1), std::ssize(how.indexed_axes)});
    batch_.assign(indices->shape().begin(), indices->shape().end() - 1);
    tuples_ = reshape(b, cast(b, indices, DType::kInt64), {product(batch_), std::ssize(how.indexed_axes)});
    windowed_ = distinct_axes(how.window_axes, std::ssize(batch_) + std::ssize(how.window_axes));
  }

  Shape sizes_of(const Value* windows) const {
    validate(windows->rank() == std::ssize(batch_) + std::ssize(how_.window_axes), "the updates cannot have {} axes",
             windows->rank());
    Shape sizes;
    for (size_t axis = 0, next = 0; axis < shape_.size(); ++axis)
      sizes.push_back(dropped_[axis] ? 1 : windows->dim(how_.window_axes[next++]));
    return sizes;
  }

  // Returns the numbers of the rows of each window. Those outside the data get the number after the last.
  Value* place(const Shape& sizes, bool moves_inside) {
    validate(sizes.size() == shape_.size(), "{} sizes are given for {} axes", sizes.size(), shape_.size());
    sizes_ = sizes;
    Value* rows = filled(b_, DType::kInt64, {product(batch_), 1}, 0);
    Value* inside = filled(b_, DType::kBool, rows->shape(), 1);
    Permutation whole;
    for (int axis = 0; axis < std::ssize(shape_); ++axis) {
      const Dim& length = shape_[axis];
      b_.require(dropped_[axis] ? equal(sizes[axis], 1) : less_equal(sizes[axis], length),
                 "windows of {} do not fit data of shape {}", {sizes, shape_});
      const bool is_whole = !indexed_[axis] && sizes[axis] == length;
      (is_whole ? whole : order_).push_back(axis);
      (is_whole ? row_length_ : row_count_) = (is_whole ? row_length_ : row_count_) * length;
      if (is_whole) continue;
      Value* start = start_on(axis);
      if (moves_inside) start = clamp(b_, start, b_.from_dim(0), b_.from_dim(length - sizes[axis]));
      Value* at = unsqueeze(b_, add(b_, start, iota(b_, sizes[axis])), {1});
      Value* fits = binary(b_, BinaryKind::kEqual, at, clamp(b_, at, b_.from_dim(0), b_.from_dim(max(length - 1, 0))));
      rows = flatten(b_, add(b_, mul(b_, unsqueeze(b_, rows, {2}), b_.from_dim(length)), at), 1);
      inside = flatten(b_, binary(b_, BinaryKind::kAnd, unsqueeze(b_, inside, {2}), fits), 1);
    }
    order_.insert(order_.end(), whole.begin(), whole.end());
    if (!moves_inside) rows = select(b_, inside, rows, b_.from_dim(row_count_));
    return reshape(b_, rows, {product(rows->shape())});
  }

  Value* to_matrix(Value* data) const { return reshape(b_, transpose(b_, data, order_), {row_count_, row_length_}); }
  Value* from_matrix(Value* matrix) const {
    return transpose(b_, reshape(b_, matrix, permuted(shape_, order_)), inverse(order_));
  }

  // The listed rows have this shape: the batch, and then the windows' axes in the order of the matrix.
  Shape listed_shape() const {
    Shape shape = batch_;
    for (const int axis : order_) {
      if (!dropped_[axis]) shape.push_back(sizes_[axis]);
    }
    return shape;
  }

  // Which axis of the gathered tensor each of those is.
  Permutation listed_axes() const {
    Permutation axes;
    for (int axis = 0; axes.size() < batch_.size(); ++axis) {
      if (!windowed_[axis]) axes.push_back(axis);
    }
    for (const int axis : order_) {
      const size_t dropped_before = dropped_.count() - (dropped_ >> axis).count();
      if (!dropped_[axis]) axes.push_back(static_cast<int>(how_.window_axes[axis - dropped_before]));
    }
    return axes;
  }

 private:
  Value* start_on(int axis) const {
    if (!indexed_[axis]) return filled(b_, DType::kInt64, {1, 1}, 0);
    return slice_axis(b_, tuples_, 1, std::ranges::find(how_.indexed_axes, axis) - how_.indexed_axes.begin(), 1);
  }

  Builder& b_;
  const WindowAddressing& how_;
  Shape shape_;
  AxisSet indexed_;
  AxisSet dropped_;
  AxisSet windowed_;
  Shape batch_;
  Value* tuples_ = nullptr;
  Shape sizes_;
  Permutation order_;
  Dim row_count_ = 1;
  Dim row_length_ = 1;
};

Dim count_before(const Value* x, int axis) { return product(std::span(x->shape()).first(axis)); }
Dim count_after(const Value* x, int axis) { return product(std::span(x->shape()).subspan(axis + 1)); }

Shape with_extent(Shape shape, int axis, const Dim& extent) {
  shape[axis] = extent;
  return shape;
}

Dim window_count(const Dim& length, int64_t size, int64_t stride, int64_t dilation) {
  validate(size >= 1 && stride >= 1 && dilation >= 1,
           "a window cannot have the size {}, the stride {} and the dilation {}", size, stride, dilation);
  return max(floor_div(length - checked_mul(size - 1, dilation) - 1, stride) + 1, 0);
}

}  // namespace

Value* gather_windows(Builder& b, Value* data, Value* indices, const WindowAddressing& how, const Shape& sizes) {
  WindowRows windows(b, data, indices, how);
  Value* rows = windows.place(sizes, true);
  Value* listed = reshape(b, gather(b, windows.to_matrix(data), rows, 0), windows.listed_shape());
  return transpose(b, listed, inverse(windows.listed_axes()));
}

// One more row takes what falls outside.
Value* scatter_windows(Builder& b, Value* data, Value* indices, Value* updates, const WindowAddressing& how,
                       std::optional<BinaryKind> combine) {
  WindowRows windows(b, data, indices, how);
  Value* rows = windows.place(windows.sizes_of(updates), false);
  Value* listed = transpose(b, updates, windows.listed_axes());
  const Shape wanted = windows.listed_shape();
  for (int axis = 0; axis < listed->rank(); ++axis) {
    b.require(equal(listed->dim(axis), wanted[axis]), "updates of shape {} do not fit indices of shape {}",
              {updates->shape(), indices->shape()});
  }
  Value* matrix = windows.to_matrix(data);
  Value* written = scatter_tuples(b, pad(b, matrix, {0, 0}, {1, 0}), unsqueeze(b, rows, {1}),
                                  reshape(b, listed, {rows->dim(0), matrix->dim(1)}), combine);
  return windows.from_matrix(slice_axis(b, written, 0, 0, matrix->dim(0)));
}

Value* dilate(Builder& b, Value* x, int axis, const Dim& factor, Value* fill) {
  b.require(less(0, factor), "a dilation cannot be {}", {factor});
  if (factor == 1) return x;
  const Dim length = x->dim(axis);
  Value* lines = reshape(b, x, {count_before(x, axis) * length, 1, count_after(x, axis)});
  Value* spread = pad(b, lines, {0, 0, 0}, {0, max(factor, 1) - 1, 0}, PadMode::kConstant, fill);
  return slice_axis(b, reshape(b, spread, with_extent(x->shape(), axis, length * factor)), axis, 0,
                    max((length - 1) * factor + 1, 0));
}

Value* sliding_windows(Builder& b, Value* x, int axis, int64_t size, int64_t stride, int64_t dilation) {
  Value* starts = mul(b, iota(b, window_count(x->dim(axis), size, stride, dilation)), b.from_dim(stride));
  return gather(b, x, add(b, unsqueeze(b, starts, {1}), mul(b, iota(b, size), b.from_dim(dilation))), axis);
}

Value* reduce_windows(Builder& b, ReduceKind kind, Value* x, int axis, int64_t size, int64_t stride, int64_t dilation) {
  const Dim count = window_count(x->dim(axis), size, stride, dilation);
  if (size == 1) return strided_slice(b, x, {{axis, 0, x->dim(axis), stride}});
  // Pooling never holds all the taps at once.
  const bool pools = count != 0 && is_float(x->dtype()) && (kind == ReduceKind::kMax || kind == ReduceKind::kSum);
  if (!pools) return reduce(b, kind, sliding_windows(b, x, axis, size, stride, dilation), {axis + 1}, false);
  Window window({size});
  window.stride = {stride};
  window.dilation = {dilation};
  Value* lines = reshape(b, x, {count_before(x, axis), x->dim(axis), count_after(x, axis)});
  // A pool needs room for one window, which is then dropped.
  window.pad_end[0] = max(window.span(0) - x->dim(axis), 0);
  Value* pooled = pool(b, kind == ReduceKind::kMax ? PoolKind::kMax : PoolKind::kSum, lines, window);
  return reshape(b, slice_axis(b, pooled, 1, 0, count), with_extent(x->shape(), axis, count));
}

}  // namespace redpoll
