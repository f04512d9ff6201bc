// From one element type or encoding to another.
#include <cmath>

#include "import/tflite/custom_options.hpp"
#include "import/tflite/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/rearrange.hpp"

namespace redpoll::tflite {
namespace {

// NaN becomes the highest integer. That one may have no float, but the one above it is a power of two.
Value* saturating_cast(Builder& b, Value* x, DType to) {
  const auto highest = static_cast<double>(highest_integer(to));
  Value* fits = binary(b, BinaryKind::kLess, x, highest + 1);
  Value* truncated = cast(b, binary(b, BinaryKind::kMax, x, static_cast<double>(lowest_integer(to))), to);
  return select(b, fits, truncated,
                to == DType::kUInt64 ? unary(b, UnaryKind::kNot, b.scalar(to, 0)) : b.scalar(to, highest));
}

Values lower_cast(Builder& b, Operation& n) {
  const bool is_from_complex = n.input(0).kind == TensorDef::Kind::kComplex;
  const bool is_to_complex = n.output().kind == TensorDef::Kind::kComplex;
  if (is_from_complex && is_to_complex) return {n[0]};
  Value* x = is_from_complex ? pick(b, reinterpret(b, n[0], DType::kFloat32), -1, 0) : n[0];
  const DType to = n.output().encoding.dtype;
  if (is_to_complex)
    return {reinterpret(b, stack(b, {cast(b, x, DType::kFloat32), filled(b, DType::kFloat32, x->shape(), 0)}, -1), to)};
  return {is_float(x->dtype()) && is_integer(to) ? saturating_cast(b, at_least_float32(b, x), to)
                                                 : explicit_cast(b, x, to)};
}

Values lower_bitcast(Builder& b, Operation& n) { return {reinterpret(b, n[0], n.output().encoding.dtype)}; }
Values lower_densify(Builder& /*b*/, Operation& n) { return {n[0]}; }

// Only here does the scale of an int32 tensor count.
Values lower_convert(Builder& b, Operation& n) {
  const Encoding& from = n.encoding(0);
  if (from.dtype != DType::kInt32 || !from.quantization) return {n.real(0)};
  return {dequantize(b, n[0], scaling_of(b, *from.quantization, from.dtype, n[0]->shape()))};
}

// The range moves a little, so that 0 is one of its levels.
Values lower_fake_quant(Builder& b, Operation& n) {
  const auto options = n.options<schema::FakeQuant>();
  validate(options.bits >= 2 && options.bits <= 16 && options.low < options.high, "{} bits cannot span {} to {}",
           options.bits, options.low, options.high);
  const float first = options.is_narrow ? 1 : 0;
  const auto last = static_cast<float>((1 << options.bits) - 1);
  const float scale = (options.high - options.low) / (last - first);
  const float zero = std::clamp(std::round(first - options.low / scale), first, last);
  const float low = (first - zero) * scale;
  Value* steps = mul(b, sub(b, unary(b, {UnaryKind::kClamp, low, (last - zero) * scale}, n.real(0)), low), 1 / scale);
  return {unary(b, {UnaryKind::kAffine, scale, low}, unary(b, UnaryKind::kFloor, add(b, steps, 0.5)))};
}

// Gives the errors of a quantized tensor against its original. The tolerance is in steps, and one below 0.1 is none.
Values lower_verify(Builder& b, Operation& n) {
  const CustomOptions options(n);
  const float tolerance = options.real("tolerance", 0);
  Value* errors = sub(b, n.real(0), reshape(b, n[1], n[0]->shape()));
  if (options.integer("log_if_failed", 0) != 0 && tolerance >= 0.1) {
    Value* limit = b.scalar(errors->dtype(), n.encoding(0).quantization ? tolerance * n.encoding(0).scale() : 0);
    Value* is_beyond = cast(b, binary(b, BinaryKind::kLess, limit, unary(b, UnaryKind::kAbs, errors)), DType::kInt64);
    const Dim count = b.dim(reduce(b, ReduceKind::kSum, is_beyond, axes_from(errors), false));
    b.require(equal(count, 0), "{} quantized values differ from their originals by more than the tolerance", {count});
  }
  return {errors};
}

constexpr OperatorEntry kConversionTable[] = {
    {"BITCAST", lower_bitcast},
    {"CAST", lower_cast, kAnyType},
    {"DENSIFY", lower_densify},
    {.name = "DEQUANTIZE", .lower = lower_convert, .blockwise_input = 0},
    {"FAKE_QUANT", lower_fake_quant},
    {"QUANTIZE", lower_convert},
    {"custom.NumericVerify", lower_verify},
};

}  // namespace

OperatorTable conversion_operators() { return kConversionTable; }

}  // namespace redpoll::tflite
