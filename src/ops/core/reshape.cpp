#include "ops/core/reshape.hpp"

#include <algorithm>

namespace redpoll {
namespace {

struct BitCast final : Operator {
  std::string_view name() const override { return "BitCast"; }
  bool depends_on_width() const override { return true; }
  void evaluate(const Call& call) const override { Reshape().evaluate(call); }
};

// product(dividend) / product(divisor). Equal factors cancel first, which keeps the expression small.
Dim quotient(Shape dividend, const Shape& divisor) {
  Shape rest;
  for (const Dim& factor : divisor) {
    const auto same = std::ranges::find(dividend, factor);
    if (same == dividend.end()) {
      rest.push_back(factor);
    } else {
      dividend.erase(same);
    }
  }
  return floor_div(product(dividend), product(rest));
}

void resolve_zeros(Builder& b, const Shape& own, Shape& target) {
  for (size_t axis = 0; axis < std::min(own.size(), target.size()); ++axis) {
    Dim& extent = target[axis];
    if (extent.is_constant() || extent.lower() < 0) {
      extent = select(equal(extent, 0), own[axis], extent);
    } else if (extent != own[axis]) {
      // This is another tensor's extent. Making it conditional would hide that from all later shapes, for the sake of
      // a case that no exporter intends: a nonzero extent copied because that tensor happens to be empty.
      const Dim keeps_meaning = either(less(0, extent), equal(own[axis], 0));
      Shape copied = target;
      copied[axis] = own[axis];
      b.require(either(keeps_meaning, negation(equal(product(copied), product(own)))),
                "the 0 in the target shape {} is ambiguous for a tensor of shape {}", {target, own});
    }
  }
}

}  // namespace

Value* reshape(Builder& b, Value* x, Shape shape) {
  if (x->shape() != shape) {
    if (const Dim fits = equal(product(x->shape()), product(shape)); fits != 1)
      b.require(fits, "a tensor of shape {} cannot take the shape {}", {x->shape(), shape});
  }
  if (x->made_by<Reshape>() != nullptr) x = x->producer->inputs[0];
  if (x->shape() == shape) return x;
  if (x->constant && is_constant(shape) &&
      std::ranges::all_of(shape, [](const Dim& dim) { return dim.lower() >= 0; })) {
    return b.constant({x->dtype(), constant_extents(shape).to_vector(), x->constant->data(), x->constant->owner()});
  }
  return b.add(std::make_shared<Reshape>(), {x}, x->dtype(), std::move(shape));
}

void Reshape::evaluate(const Call& call) const {
  copy_bytes(call.output().data, call.input(0).data, call.output().bytes());
}

Value* bit_cast(Builder& b, Value* x, DType to) {
  const auto width = [](DType dtype) { return dtype == DType::kBool ? 8 : bits_of(dtype); };
  validate(width(x->dtype()) == width(to), "{} and {} differ in width", name_of(x->dtype()), name_of(to));
  return x->dtype() == to ? x : b.add(std::make_shared<BitCast>(), {x}, to, x->shape());
}

Value* reshape_inferring(Builder& b, Value* x, Shape target, bool zero_copies) {
  check_rank(target.size());
  if (zero_copies) resolve_zeros(b, x->shape(), target);
  const bool has_known_gap = std::ranges::find(target, -1) != target.end();

  Shape gaps;  // Whether each extent is the -1.
  Shape given;
  Dim gap_count = 0;
  for (const Dim& extent : target) {
    gaps.push_back(has_known_gap && !extent.is_constant() ? 0 : equal(extent, -1));
    given.push_back(select(gaps.back(), 1, extent));
    gap_count = gap_count + gaps.back();
  }
  if (gap_count == 0) return reshape(b, x, std::move(target));

  b.require(less_equal(gap_count, 1), "the target shape {} has more than one -1", {target});
  validate(gap_count != 1 || product(given) != 0, "the target shape {} has both 0 and -1", to_string(target));
  const Dim rest = product(given) == 0 ? 0 : quotient(x->shape(), given);
  for (size_t axis = 0; axis < target.size(); ++axis) target[axis] = select(gaps[axis], rest, target[axis]);
  return reshape(b, x, std::move(target));
}

Value* squeeze(Builder& b, Value* x, const std::vector<int64_t>& axes) {
  std::vector<bool> dropped(x->rank());
  for (const int64_t axis : axes) {
    b.require(equal(x->dim(axis), 1), "axis {} of the shape {} cannot be squeezed", {axis, x->shape()});
    dropped[x->axis(axis)] = true;
  }
  Shape shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (!dropped[axis]) shape.push_back(x->dim(axis));
  }
  return reshape(b, x, std::move(shape));
}

Value* unsqueeze(Builder& b, Value* x, const std::vector<int64_t>& axes) {
  const int64_t rank = x->rank() + std::ssize(axes);
  std::vector<bool> added(rank);
  for (const int64_t axis : axes) {
    validate(axis >= -rank && axis < rank, "axis {} is out of range for a result of rank {}", axis, rank);
    validate(!added[(axis + rank) % rank], "axis {} is given twice", axis);
    added[(axis + rank) % rank] = true;
  }
  Shape shape;
  int next = 0;
  for (int64_t axis = 0; axis < rank; ++axis) shape.push_back(added[axis] ? 1 : x->dim(next++));
  return reshape(b, x, std::move(shape));
}

Value* raise_rank(Builder& b, Value* x, int rank) {
  Shape shape = x->shape();
  shape.insert(shape.begin(), std::max(rank - x->rank(), 0), 1);
  return reshape(b, x, std::move(shape));
}

Value* flatten(Builder& b, Value* x, int axis) {
  const std::span shape(x->shape());
  return reshape(b, x, {product(shape.first(axis)), product(shape.subspan(axis))});
}

Value* along_axis(Builder& b, Value* x, int axis, int rank) {
  Shape shape(rank - axis, 1);
  shape[0] = product(x->shape());
  return reshape(b, x, std::move(shape));
}

}  // namespace redpoll
