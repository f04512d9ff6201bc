#include "ops/core/elementwise.hpp"

#include <array>
#include <cmath>

#include "base/small_float.hpp"
#include "ops/core/chunks.hpp"
#include "ops/core/scalar_math.hpp"
#include "ops/core/strings.hpp"

namespace redpoll {
namespace {

bool is_comparison(BinaryKind kind) { return kind >= BinaryKind::kEqual; }
bool is_bitwise(BinaryKind kind) { return kind >= BinaryKind::kAnd && !is_comparison(kind); }

std::optional<Dim> apply_to_dims(BinaryKind kind, DType dtype, const Dim& x, const Dim& y) {
  const bool natural = x.lower() >= 0 && y.lower() >= 0;
  const bool logical = dtype == DType::kBool;
  switch (kind) {
    case BinaryKind::kAdd:
      return x + y;
    case BinaryKind::kSub:
      return x - y;
    case BinaryKind::kMul:
      return x * y;
    case BinaryKind::kDiv:
      return natural && y != 0 ? std::optional(floor_div(x, y)) : std::nullopt;
    case BinaryKind::kTruncMod:
    case BinaryKind::kFloorMod:
      return natural && y.lower() > 0 ? std::optional(clamp(x - floor_div(x, y) * y, 0, y - 1)) : std::nullopt;
    case BinaryKind::kMin:
      return min(x, y);
    case BinaryKind::kMax:
      return max(x, y);
    case BinaryKind::kAnd:
      return logical ? std::optional(both(x, y)) : std::nullopt;
    case BinaryKind::kOr:
      return logical ? std::optional(either(x, y)) : std::nullopt;
    case BinaryKind::kEqual:
      return equal(x, y);
    case BinaryKind::kLess:
      return less(x, y);
    case BinaryKind::kLessEqual:
      return less_equal(x, y);
    default:
      return std::nullopt;
  }
}

// Computes the result as Dims, if the operands are known as Dims, not all constant, and `function` can follow them.
template <class Function>
Value* map_dims(Builder& b, const Values& operands, DType dtype, const Shape& shape, const Function& function) {
  if (std::ranges::none_of(operands, [](const Value* operand) { return operand->elements.has_value(); }))
    return nullptr;
  std::vector<Shape> elements;
  for (const Value* operand : operands) {
    std::optional<Shape> known = known_elements(operand);
    if (!known) return nullptr;
    elements.push_back(*std::move(known));
  }
  const Extents extents = constant_extents(shape);
  Shape results;
  for (int64_t position = 0; position < extents.product(); ++position) {
    Shape arguments;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Extents strides = broadcast_strides(constant_extents(operands[i]->shape()), extents.size());
      arguments.push_back(elements[i][dot(unravel(position, extents), strides)]);
    }
    try {
      const std::optional<Dim> result = function(arguments);
      if (!result) return nullptr;
      results.push_back(*result);
    } catch (const LimitError&) {
      return nullptr;  // Dims refuse to overflow, but tensors wrap.
    }
  }
  return b.from_dims(dtype, extents, std::move(results));
}

// The bound as a float, if it is one exactly.
std::optional<float> constant_bound(const Value* bound, float absent) {
  if (bound == nullptr) return absent;
  const std::optional<double> value = known_scalar(bound);
  if (!value || bound->rank() != 0 || static_cast<float>(*value) != *value) return std::nullopt;
  return static_cast<float>(*value);
}

}  // namespace

Shape broadcast_shapes(Builder& b, const Shape& x, const Shape& y) {
  Shape result = x.size() >= y.size() ? x : y;
  for (size_t back = 1; back <= std::min(x.size(), y.size()); ++back) {
    const Dim& left = x[x.size() - back];
    const Dim& right = y[y.size() - back];
    b.require(can_broadcast(left, right), "the shapes {} and {} do not broadcast", {x, y});
    result[result.size() - back] = broadcast(left, right);
  }
  return result;
}

Value* unary(Builder& b, UnaryFunction function, Value* x) {
  const UnaryKind kind = function.kind;
  if (kind == UnaryKind::kNot) {
    if (x->dtype() == DType::kBool) return binary(b, BinaryKind::kEqual, x, 0.0);
    validate_integer(x, "the operand");
  } else if (kind > UnaryKind::kSign || !is_integer(x->dtype())) {
    validate_float(x);
  }
  if (kind == UnaryKind::kNeg && x->elements) return mul(b, x, -1.0);
  return b.add(std::make_shared<Unary>(function), {x}, x->dtype(), x->shape());
}

void Unary::evaluate(const Call& call) const {
  with_wide_type(call.output().dtype, [&]<class Wide>(Wide) {
    map_chunks<Wide, 1>(call, [&](auto& chunks, int64_t count) { apply(function, chunks[0].data(), count); });
  });
}

Value* binary(Builder& b, BinaryKind kind, Value* x, Value* y) {
  validate_same_dtype(x, y);
  const DType operand = x->dtype();
  if (operand == DType::kString && kind == BinaryKind::kEqual) return equal_strings(b, x, y);
  const bool orders = is_comparison(kind) || kind == BinaryKind::kMin || kind == BinaryKind::kMax;
  validate(is_bitwise(kind) ? !is_float(operand) : orders || operand != DType::kBool, "the operands cannot be {}",
           name_of(operand));
  const DType dtype = is_comparison(kind) ? DType::kBool : operand;
  Shape shape = broadcast_shapes(b, x->shape(), y->shape());

  const auto on_dims = [&](const Shape& dims) { return apply_to_dims(kind, operand, dims[0], dims[1]); };
  if (Value* symbolic = map_dims(b, {x, y}, dtype, shape, on_dims)) return symbolic;
  if (kind == BinaryKind::kPow && shape == x->shape()) {
    if (known_scalar(y) == 2) return mul(b, x, x);
    if (known_scalar(y) == 3 && (is_half(dtype) || size_of(dtype) >= 4)) return mul(b, mul(b, x, x), x);
  }
  return b.add(std::make_shared<Binary>(kind), {x, y}, dtype, std::move(shape));
}

Value* binary(Builder& b, BinaryKind kind, Value* x, double y) { return binary(b, kind, x, b.scalar(x->dtype(), y)); }

void Binary::evaluate(const Call& call) const {
  with_wide_type(call.input(0).dtype, [&]<class Wide>(Wide) {
    map_chunks<Wide, 2>(call,
                        [&](auto& chunks, int64_t count) { apply(kind, chunks[0].data(), chunks[1].data(), count); });
  });
}

Value* select(Builder& b, Value* condition, Value* if_true, Value* if_false) {
  validate(condition->dtype() == DType::kBool, "the condition must be bool, but is {}", name_of(condition->dtype()));
  validate_same_dtype(if_true, if_false);
  if (if_true->dtype() == DType::kString) return select_strings(b, condition, if_true, if_false);
  const Values operands{condition, if_true, if_false};
  Shape shape = broadcast_shapes(b, condition->shape(), broadcast_shapes(b, if_true->shape(), if_false->shape()));
  const auto on_dims = [](const Shape& dims) { return select(dims[0], dims[1], dims[2]); };
  if (Value* symbolic = map_dims(b, operands, if_true->dtype(), shape, on_dims)) return symbolic;
  return b.add(std::make_shared<Select>(), operands, if_true->dtype(), std::move(shape));
}

void Select::evaluate(const Call& call) const {
  with_wide_type(call.output().dtype, [&]<class Wide>(Wide) {
    map_chunks<Wide, 3>(call, [](auto& chunks, int64_t count) {
      for (int64_t i = 0; i < count; ++i) chunks[0][i] = chunks[0][i] != 0 ? chunks[1][i] : chunks[2][i];
    });
  });
}

Value* cast(Builder& b, Value* x, DType to, bool saturate) {
  const Shape& shape = x->shape();
  if (x->dtype() == to) return x;
  const auto on_dims = [&](const Shape& dims) { return to == DType::kBool ? negation(equal(dims[0], 0)) : dims[0]; };
  if (Value* symbolic = map_dims(b, {x}, to, shape, on_dims)) return symbolic;
  return b.add(std::make_shared<Cast>(saturate && is_float(to) && bits_of(to) == 8), {x}, to, shape);
}

Value* explicit_cast(Builder& b, Value* x, DType to, bool saturate) {
  if (!is_half(to) || x->dtype() == to) return cast(b, x, to, saturate);
  return b.add(std::make_shared<Cast>(false, true), {x}, to, x->shape());
}

void Cast::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const TensorRef& out = call.output();
  if (saturate) {
    for (int64_t i = 0; i < out.count(); ++i) {
      out.as<std::uint8_t>()[i] = static_cast<std::uint8_t>(encode_small_float(out.dtype, in.get<double>(i), true));
    }
    return;
  }
  convert_elements(in.dtype, in.data, out.dtype, out.data, out.count());
}

Value* clamp(Builder& b, Value* x, Value* low, Value* high) {
  const std::optional<float> lowest = constant_bound(low, -INFINITY);
  const std::optional<float> highest = constant_bound(high, INFINITY);
  if (is_float(x->dtype()) && lowest && highest) return unary(b, {UnaryKind::kClamp, *lowest, *highest}, x);
  if (low != nullptr) x = binary(b, BinaryKind::kMax, x, low);
  return high != nullptr ? binary(b, BinaryKind::kMin, x, high) : x;
}

Value* relu(Builder& b, Value* x) { return clamp(b, x, b.scalar(x->dtype(), 0), nullptr); }

Value* at_least_float32(Builder& b, Value* x) {
  return is_float(x->dtype()) && size_of(x->dtype()) < 4 ? cast(b, x, DType::kFloat32) : x;
}

}  // namespace redpoll
