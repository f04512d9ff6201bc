#include "ops/core/movement.hpp"

#include <algorithm>
#include <numeric>

#include "ops/core/elementwise.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

// The one move that fills the whole output.
std::vector<Move> fill_output(const Call& call, size_t input, const Layout& from) {
  const Extents& shape = call.output().shape;
  return {{&call.input(input), shape, from, {dense_strides(shape)}}};
}

Value* add_slice(Builder& b, Value* x, Shape begin, Shape step, Shape shape) {
  if (shape == x->shape() && step == Shape(shape.size(), 1)) return x;
  return b.add(std::make_shared<Slice>(std::move(begin), std::move(step)), {x}, x->dtype(), std::move(shape));
}

// After how many elements the padding repeats itself, or 0 if it is the same all along.
int64_t padding_period(PadMode mode, int64_t length) {
  if (mode == PadMode::kConstant || mode == PadMode::kEdge || length == 1) return 0;
  return mode == PadMode::kWrap ? length : 2 * length - 2;
}

// The index inside [0, length) that padding repeats at `index`.
int64_t padding_source(PadMode mode, int64_t index, int64_t length) {
  const int64_t period = padding_period(mode, length);
  if (period == 0) return std::clamp<int64_t>(index, 0, length - 1);
  const int64_t phase = index - div_down(index, period) * period;
  return phase < length ? phase : period - phase;
}

}  // namespace

void Movement::evaluate(const Call& call) const {
  const TensorRef& out = call.output();
  for (const Move& move : plan(call)) {
    count_work(move.shape.product());
    StridedCopy(move.shape, move.from, move.to, out.element_size()).run(move.source->data, out.data);
  }
}

std::optional<Dim> view_offset(const Node& node) {
  if (node.as<Reshape>() != nullptr) return 0;
  const auto* op = node.as<Slice>();
  if (op == nullptr) return std::nullopt;
  const Shape& whole = node.inputs[0]->shape();
  const Shape& part = node.output()->shape();
  Dim offset = 0;
  bool is_run = true;  // So far the part is a single index, so this axis may be cut anywhere.
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if ((op->step[axis] != 1 && part[axis] != 1) || (!is_run && part[axis] != whole[axis])) return std::nullopt;
    is_run = is_run && part[axis] == 1;
    offset = offset * whole[axis] + op->begin[axis];
  }
  return offset;
}

// Transpose

Permutation identity_permutation(int rank) {
  Permutation result(rank);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

Permutation inverse(const Permutation& permutation) {
  Permutation result(permutation.size());
  for (int i = 0; i < std::ssize(permutation); ++i) result[permutation[i]] = i;
  return result;
}

bool keeps_order(const Permutation& permutation, const Shape& shape) {
  Permutation moved = permutation;
  std::erase_if(moved, [&](int axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

Value* transpose(Builder& b, Value* x, const Permutation& permutation) {
  const Permutation identity = identity_permutation(x->rank());
  validate(std::ranges::is_permutation(permutation, identity), "{} is no order of {} axes",
           to_string(Shape(permutation.begin(), permutation.end())), x->rank());
  if (const auto* earlier = x->made_by<Transpose>()) {
    return transpose(b, x->producer->inputs[0], permuted(earlier->permutation, permutation));
  }
  if (permutation == identity) return x;
  if (x->constant && keeps_order(permutation, x->shape())) return reshape(b, x, permuted(x->shape(), permutation));
  return b.add(std::make_shared<Transpose>(permutation), {x}, x->dtype(), permuted(x->shape(), permutation));
}

Value* move_axis(Builder& b, Value* x, int64_t from, int64_t to) {
  const int source = x->axis(from);
  const int target = x->axis(to);
  Permutation order = identity_permutation(x->rank());
  order.erase(order.begin() + source);
  order.insert(order.begin() + target, source);
  return transpose(b, x, order);
}

std::vector<Move> Transpose::plan(const Call& call) const {
  return fill_output(call, 0, {permuted(dense_strides(call.input(0).shape), permutation)});
}

// Slice

Value* slice(Builder& b, Value* x, const Shape& begin, const Shape& size) {
  validate(std::ssize(begin) == x->rank() && std::ssize(size) == x->rank(),
           "begin and size have {} and {} elements, but the tensor has {} axes", begin.size(), size.size(), x->rank());
  Shape shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    const Dim rest = x->dim(axis) - begin[axis];
    const Dim& extent = shape.emplace_back(select(equal(size[axis], -1), rest, size[axis]));
    b.require(both(less_equal(0, begin[axis]), both(less_equal(0, extent), less_equal(extent, rest))),
              "the block at {} of size {} does not lie inside the shape {}", {begin, size, x->shape()});
  }
  return add_slice(b, x, begin, Shape(x->rank(), 1), std::move(shape));
}

Value* slice_axis(Builder& b, Value* x, int64_t axis, const Dim& begin, const Dim& size) {
  Shape begins(x->rank(), 0);
  Shape sizes = x->shape();
  begins[x->axis(axis)] = begin;
  sizes[x->axis(axis)] = size;
  return slice(b, x, begins, sizes);
}

Value* strided_slice(Builder& b, Value* x, const std::vector<SliceRange>& ranges) {
  Shape begin(x->rank(), 0);
  Shape step(x->rank(), 1);
  Shape shape = x->shape();
  std::vector<bool> seen(x->rank());
  // Files write "no bound" as a huge number. No axis is longer than this, and sums of such numbers cannot overflow.
  const auto moderate = [](const Dim& dim) { return clamp(dim, -2 * DimTable::kMaxExtent, 2 * DimTable::kMaxExtent); };
  for (const SliceRange& range : ranges) {
    const int axis = x->axis(range.axis);
    validate(!seen[axis], "axis {} is sliced twice", axis);
    seen[axis] = true;
    b.require(negation(equal(range.step, 0)), "a slice's step is 0");

    const Dim length = shape[axis];
    const Dim backward = less(range.step, 0);
    const auto position = [&](const Dim& bound, const Dim& lowest) {
      if (bound.lower() >= DimTable::kMaxExtent) return length - backward;
      if (bound.upper() < -DimTable::kMaxExtent) return min(lowest, length - backward);
      return clamp(select(less(bound, 0), moderate(bound) + length, bound), lowest, length - backward);
    };
    begin[axis] = position(range.start, 0);
    step[axis] = moderate(range.step);
    shape[axis] = max(ceil_div(position(range.end, 0 - backward) - begin[axis], step[axis]), 0);
  }
  return add_slice(b, x, std::move(begin), std::move(step), std::move(shape));
}

Values split(Builder& b, Value* x, int64_t axis, const Shape& sizes) {
  const Dim total = std::accumulate(sizes.begin(), sizes.end(), Dim(0));
  b.require(equal(total, x->dim(axis)), "pieces of {} do not add up to the extent {}", {sizes, x->dim(axis)});
  Values pieces;
  Dim start = 0;
  for (const Dim& size : sizes) {
    b.require(less_equal(0, size), "a piece has the size {}", {size});
    pieces.push_back(slice_axis(b, x, axis, start, size));
    start = start + size;
  }
  return pieces;
}

Values split_evenly(Builder& b, Value* x, int64_t axis, int64_t pieces) {
  return split(b, x, axis, Shape(pieces, floor_div(x->dim(axis), pieces)));
}

std::vector<Move> Slice::plan(const Call& call) const {
  Layout from{dense_strides(call.input(0).shape)};
  from.offset = dot(call.dims(begin), from.strides);
  for (int axis = 0; axis < from.strides.size(); ++axis) {
    if (call.output().shape[axis] > 1) from.strides[axis] *= call.dims(step[axis]);
  }
  return fill_output(call, 0, from);
}

// Broadcast

Value* broadcast_to(Builder& b, Value* x, const Shape& shape) {
  for (const Dim& extent : shape) b.require(less_equal(0, extent), "the shape {} has a negative extent", {shape});
  Shape result = broadcast_shapes(b, x->shape(), shape);
  Shape raised = x->shape();
  raised.insert(raised.begin(), result.size() - raised.size(), 1);
  if (raised == result) return reshape(b, x, std::move(result));
  return b.add(std::make_shared<Broadcast>(), {x}, x->dtype(), std::move(result));
}

Value* filled(Builder& b, DType dtype, const Shape& shape, double value) {
  return broadcast_to(b, b.scalar(dtype, value), shape);
}

Value* tile(Builder& b, Value* x, const Shape& repeats) {
  validate(std::ssize(repeats) == x->rank(), "{} repeats are given for {} axes", repeats.size(), x->rank());
  Shape spaced;
  Shape spread;
  Shape result;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (repeats[axis] != 1) {
      if (std::ssize(spaced) + x->rank() - axis == kMaxRank && std::ssize(spaced) > axis) {
        // There is no room for another axis, so this one and those after it are repeated first.
        Shape early(repeats.begin(), repeats.begin() + axis);
        Shape late = repeats;
        early.resize(x->rank(), 1);
        std::fill_n(late.begin(), axis, 1);
        return tile(b, tile(b, x, late), early);
      }
      spaced.emplace_back(1);
      spread.push_back(repeats[axis]);
    }
    spaced.push_back(x->dim(axis));
    spread.push_back(x->dim(axis));
    result.push_back(repeats[axis] * x->dim(axis));
  }
  return reshape(b, broadcast_to(b, reshape(b, x, spaced), spread), result);
}

std::vector<Move> Broadcast::plan(const Call& call) const {
  return fill_output(call, 0, {broadcast_strides(call.input(0).shape, call.output().rank())});
}

// Concat

Value* concat(Builder& b, const Values& parts, int64_t axis) {
  validate(!parts.empty(), "there is nothing to join");
  const Value* first = parts[0];
  const int along = first->axis(axis);
  Shape shape = first->shape();
  shape[along] = 0;
  Values kept;
  for (Value* part : parts) {
    validate_same_dtype(first, part);
    validate(part->rank() == first->rank(), "the shapes {} and {} cannot be joined", to_string(first->shape()),
             to_string(part->shape()));
    for (int i = 0; i < first->rank(); ++i) {
      shape[i] = i == along
                     ? shape[i] + part->dim(i)
                     : b.require_equal(shape[i], part->dim(i), "the shapes {} and {} cannot be joined on axis {}",
                                       {first->shape(), part->shape(), axis});
    }
    if (part->dim(along) != 0) kept.push_back(part);
  }
  if (kept.size() <= 1) return kept.empty() ? parts[0] : kept[0];
  return b.add(std::make_shared<Concat>(along), kept, first->dtype(), std::move(shape));
}

Value* stack(Builder& b, const Values& parts, int64_t axis) {
  Values raised;
  for (Value* part : parts) raised.push_back(unsqueeze(b, part, {axis}));
  return concat(b, raised, axis);
}

std::vector<Move> Concat::plan(const Call& call) const {
  std::vector<Move> result;
  Layout to{dense_strides(call.output().shape)};
  for (const TensorRef* part : call.inputs) {
    result.push_back({part, part->shape, {dense_strides(part->shape)}, to});
    to.offset += part->shape[axis] * to.strides[axis];
  }
  return result;
}

// Pad

Value* pad(Builder& b, Value* x, const Shape& before, const Shape& after, PadMode mode, Value* value) {
  validate(std::ssize(before) == x->rank() && std::ssize(after) == x->rank(), "{} pads are given for {} axes",
           before.size() + after.size(), x->rank());
  value = value != nullptr ? reshape(b, value, {}) : b.scalar(x->dtype(), 0);
  validate_same_dtype(x, value);

  Shape crop;
  Shape kept;
  Shape leading;
  Shape shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    const Dim& length = x->dim(axis);
    shape.push_back(length + before[axis] + after[axis]);
    crop.push_back(clamp(0 - before[axis], 0, length));
    kept.push_back(max(length + min(before[axis], 0) + min(after[axis], 0), 0));
    leading.push_back(max(before[axis], 0));
    if (mode != PadMode::kConstant) {
      b.require(either(less(0, kept[axis]), equal(shape[axis], 0)), "an empty axis has nothing to pad with");
    }
  }
  x = slice(b, x, crop, kept);
  if (shape == kept) return x;
  return b.add(std::make_shared<Pad>(mode, std::move(leading)), {x, value}, x->dtype(), std::move(shape));
}

std::vector<Move> Pad::plan(const Call& call) const {
  const TensorRef& in = call.input(0);
  const TensorRef& out = call.output();
  const Layout scalar{Extents::filled(out.rank(), 0)};
  if (in.count() == 0) return fill_output(call, 1, scalar);

  // The input goes in the middle. Then the block that is done grows to the full extent, one axis after another.
  const Extents lead = call.dims(before);
  Move done{&in, in.shape, {dense_strides(in.shape)}, {dense_strides(out.shape)}};
  done.to.offset = dot(lead, done.to.strides);
  std::vector<Move> result{done};
  for (int axis = out.rank() - 1; axis >= 0; --axis) {
    const int64_t length = in.shape[axis];
    const int64_t stride = done.to.strides[axis];
    const auto source = [&](int64_t index) { return padding_source(mode, index, length); };
    const int64_t period = padding_period(mode, length);
    const int64_t first = -lead[axis];
    const int64_t last = out.shape[axis] - lead[axis];
    int64_t low = period > 0 ? std::max(first, -period) : first;
    int64_t high = period > 0 ? std::min(last, length + period) : last;
    for (auto [index, end] : {std::pair{low, int64_t{0}}, std::pair{length, high}}) {
      while (index < end) {
        Move move{&call.input(1), done.shape, scalar, done.to};
        int64_t run = end - index;
        if (mode != PadMode::kConstant) {
          const int64_t step = source(index + 1) - source(index);
          for (run = period > 0 ? 1 : run; index + run < end && source(index + run) == source(index) + run * step;)
            ++run;
          move.source = &out;
          move.from = {done.to.strides, done.to.offset + source(index) * stride};
          move.from.strides[axis] *= step;
        }
        move.shape[axis] = run;
        move.to.offset += index * stride;
        result.push_back(move);
        index += run;
      }
    }
    // Further out, whole periods are copied from what is there, twice as many each time.
    while (low > first || high < last) {
      const int64_t shift = (high - low) / period * period;
      const bool is_before = low > first;
      Move& move = result.emplace_back(Move{&out, done.shape, done.to, done.to});
      move.shape[axis] = std::min(shift, is_before ? low - first : last - high);
      const int64_t index = is_before ? low -= move.shape[axis] : std::exchange(high, high + move.shape[axis]);
      move.to.offset += index * stride;
      move.from.offset += (is_before ? index + shift : index - shift) * stride;
    }
    done.shape[axis] = out.shape[axis];
    done.to.offset -= lead[axis] * stride;
  }
  return result;
}

}  // namespace redpoll
