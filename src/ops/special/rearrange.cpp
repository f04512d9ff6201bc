#include "ops/special/rearrange.hpp"

#include <bit>

#include "ops/builder/deferred.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

struct ForbidNegative final : Operator {
  std::string_view name() const override { return "ForbidNegative"; }

  void evaluate(const Call& call) const override {
    for (int64_t i = 0; i < call.input(0).count(); ++i) {
      if (const auto index = call.input(0).get<int64_t>(i); index < 0) fail<InputError>("index {} is negative", index);
    }
    Reshape().evaluate(call);
  }
};

struct Reinterpret final : Operator {
  std::string_view name() const override { return "Reinterpret"; }
  bool depends_on_width() const override { return true; }
  void evaluate(const Call& call) const override { Reshape().evaluate(call); }
};

// Checks a block, and extends its margins to all the axes of `x`.
Margins block_margins(Builder& b, const Value* x, const Shape& block, Margins margins) {
  validate(std::ssize(block) < x->rank() && margins.before.size() == block.size(),
           "a block of {} axes with margins for {} does not fit a tensor of {}", block.size(), margins.before.size(),
           x->rank());
  for (const Dim& extent : block) b.require(less(0, extent), "a block cannot have the shape {}", {block});
  for (Shape* amounts : {&margins.before, &margins.after}) {
    amounts->insert(amounts->begin(), 0);
    amounts->resize(x->rank(), 0);
  }
  return margins;
}

// From [batch, (blocks, offset)..., rest] to [offset..., batch, blocks..., rest].
Permutation offsets_first(int axes) {
  Permutation order;
  for (int axis = 0; axis < axes; ++axis) order.push_back(2 + 2 * axis);
  order.push_back(0);
  for (int axis = 0; axis <= axes; ++axis) order.push_back(1 + 2 * axis);
  return order;
}

Dim product_after(const Value* x, size_t axis) { return product(std::span(x->shape()).subspan(axis + 1)); }

SliceRange range_of(const Subscripts& s, size_t entry, int axis, const Dim& length) {
  const Dim backward = less(s.step[entry], 0);
  const bool is_open = (s.open_begin >> entry & 1) != 0;
  const Dim before_first = -4 * DimTable::kMaxExtent;
  Dim end = s.end[entry];
  if (s.end_is_offset) {
    const Dim begin = is_open ? 0 - backward : s.begin[entry];
    end = end + clamp(select(less(begin, 0), begin + length, begin), 0 - backward, length - backward);
    end = select(less(end, 0), before_first, end);
  }
  if ((s.open_end >> entry & 1) != 0) end = select(backward, before_first, length);
  if (is_open) return {axis, 0 - backward, end, s.step[entry]};
  // Walking back from before the first element gives nothing, where strided_slice would start at that element.
  return {axis, s.begin[entry], select(both(backward, less(s.begin[entry], 0 - length)), length, end), s.step[entry]};
}

}  // namespace

Margins read_margins(Builder& b, Value* pairs) {
  b.require(pairs->rank() == 2 ? equal(pairs->dim(1), 2) : 0, "pads or crops cannot have the shape {}",
            {pairs->shape()});
  const Shape amounts = b.dims(pairs);
  Margins margins;
  for (size_t i = 0; i < amounts.size(); ++i) {
    b.require(less_equal(0, amounts[i]), "the pads or crops {} include a negative one", {amounts});
    (i % 2 == 0 ? margins.before : margins.after).push_back(max(amounts[i], 0));
  }
  return margins;
}

Value* mirror_pad(Builder& b, Value* x, const Margins& margins, bool repeats_edge) {
  validate(std::ssize(margins.before) == x->rank(), "pads for {} axes are given for {}", margins.before.size(),
           x->rank());
  for (int axis = 0; axis < x->rank(); ++axis) {
    const Dim length = x->dim(axis);
    const Dim& before = margins.before[axis];
    const Dim& after = margins.after[axis];
    b.require(less_equal(max(before, after), max(length - (repeats_edge ? 0 : 1), 0)),
              "an axis of length {} is too short to mirror {} and {} elements", {length, before, after});
    if (!repeats_edge) continue;
    const auto mirrored = [&](const Dim& begin, const Dim& size) {
      return flip(b, slice_axis(b, x, axis, begin, size), axis);
    };
    x = concat(b, {mirrored(0, before), x, mirrored(length - after, after)}, axis);
  }
  return repeats_edge ? x : pad(b, x, margins.before, margins.after, PadMode::kReflect);
}

Value* space_to_batch(Builder& b, Value* x, const Shape& block, const Margins& pads, Value* fill) {
  const Margins margins = block_margins(b, x, block, pads);
  x = pad(b, x, margins.before, margins.after, PadMode::kConstant, fill);
  Shape split{x->dim(0)};
  Shape result = x->shape();
  result[0] = result[0] * product(block);
  for (size_t i = 0; i < block.size(); ++i) {
    const Dim length = result[i + 1];
    result[i + 1] = floor_div(length, block[i]);
    b.require(equal(result[i + 1] * block[i], length), "blocks of {} do not divide {}", {block[i], length});
    split.insert(split.end(), {result[i + 1], block[i]});
  }
  split.push_back(product_after(x, block.size()));
  return reshape(b, transpose(b, reshape(b, x, split), offsets_first(std::ssize(block))), result);
}

Value* batch_to_space(Builder& b, Value* x, const Shape& block, const Margins& crops) {
  const Margins margins = block_margins(b, x, block, crops);
  Shape split = block;
  Shape result = x->shape();
  result[0] = floor_div(result[0], product(block));
  split.push_back(result[0]);
  for (size_t i = 0; i < block.size(); ++i) {
    split.push_back(result[i + 1]);
    result[i + 1] = result[i + 1] * block[i];
  }
  split.push_back(product_after(x, block.size()));
  x = reshape(b, transpose(b, reshape(b, x, split), inverse(offsets_first(std::ssize(block)))), result);
  for (size_t axis = 0; axis < result.size(); ++axis) {
    result[axis] = result[axis] - margins.before[axis] - margins.after[axis];
    b.require(less_equal(0, result[axis]), "the crops leave an extent of {}", {result[axis]});
  }
  return slice(b, x, margins.before, result);
}

Value* subscript(Builder& b, Value* x, const Subscripts& s) {
  const size_t entries = s.begin.size();
  validate(entries < 32 && s.end.size() == entries && s.step.size() == entries,
           "there are {} begins, {} ends and {} strides", entries, s.end.size(), s.step.size());
  const auto count = [&](int64_t mask) { return std::popcount(static_cast<uint64_t>(mask) & ((1U << entries) - 1)); };
  const int unnamed = x->rank() - count(~(s.ellipsis | s.new_axis));
  validate(unnamed >= 0 && count(s.ellipsis) <= 1, "the subscripts do not fit a tensor of {} axes", x->rank());

  std::vector<SliceRange> ranges;
  std::vector<int64_t> dropped;
  std::vector<int64_t> added;
  int axis = 0;
  for (size_t i = 0; i < entries; ++i) {
    if ((s.ellipsis >> i & 1) != 0) {
      axis += unnamed;
    } else if ((s.new_axis >> i & 1) != 0) {
      added.push_back(axis - std::ssize(dropped) + std::ssize(added));
    } else if ((s.index >> i & 1) != 0) {
      x = unsqueeze(b, pick(b, x, axis, (s.open_begin >> i & 1) != 0 ? 0 : s.begin[i]), {axis});
      dropped.push_back(axis++);
    } else {
      ranges.push_back(range_of(s, i, axis, x->dim(axis)));
      ++axis;
    }
  }
  return unsqueeze(b, squeeze(b, strided_slice(b, x, ranges), dropped), added);
}

Value* squeeze_all(Builder& b, Value* x) {
  Shape shape = to_shape(demand_extents(x));
  std::erase(shape, 1);
  return reshape(b, x, shape);
}

Value* forbid_negative(Builder& b, Value* indices) {
  validate_integer(indices, "an index");
  return b.add(std::make_shared<ForbidNegative>(), {indices}, indices->dtype(), indices->shape());
}

Values look_up_rows(Builder& b, Value* wanted, Value* keys, Value* rows) {
  validate(wanted->rank() == 1, "the keys to look up must be a vector, but have {} axes", wanted->rank());
  Value* matches = binary(b, BinaryKind::kEqual, unsqueeze(b, wanted, {1}), reshape(b, keys, {rows->dim(0)}));
  Value* hits = reduce(b, ReduceKind::kMax, matches, {1}, false);
  Value* found = gather(b, rows, arg_reduce(b, ReduceKind::kMax, matches, 1, false), 0);
  return {select(b, along_axis(b, hits, 0, rows->rank()), found, b.scalar(rows->dtype(), 0)),
          cast(b, hits, DType::kUInt8)};
}

Value* reinterpret(Builder& b, Value* x, DType to) {
  const int from_bits = bits_of(x->dtype());
  const int to_bits = bits_of(to);
  validate(from_bits >= 8 && to_bits >= 8, "{} cannot be read as {}", name_of(x->dtype()), name_of(to));
  Shape shape = x->shape();
  if (to_bits < from_bits) shape.emplace_back(from_bits / to_bits);
  if (to_bits > from_bits) {
    b.require(equal(x->dim(-1), to_bits / from_bits), "the last axis of {} does not hold one wider element", {shape});
    shape.pop_back();
  }
  return b.add(std::make_shared<Reinterpret>(), {x}, to, std::move(shape));
}

}  // namespace redpoll
