#include "ops/composite/encoding.hpp"

#include "ops/core/quantize.hpp"

namespace redpoll {

bool Encoding::operator==(const Encoding& other) const {
  if (dtype != other.dtype) return false;
  if (!quantization || !other.quantization) return quantization == other.quantization;
  return quantization->scales == other.quantization->scales &&
         quantization->zero_points == other.quantization->zero_points && quantization->axis == other.quantization->axis;
}

Value* decode(Builder& b, Value* stored, const Encoding& encoding) {
  if (!encoding.quantization || bits_of(encoding.dtype) >= 32) return at_least_float32(b, stored);
  return dequantize(b, stored, scaling_of(b, *encoding.quantization, encoding.dtype, stored->shape()));
}

Value* decode_bias(Builder& b, Value* bias, const Encoding& x, const Encoding& weights) {
  if (bias == nullptr) return nullptr;
  if (is_float(bias->dtype()) || !x.quantization || !weights.quantization) return at_least_float32(b, bias);
  Quantization units{weights.quantization->scales};
  for (float& scale : units.scales) scale *= x.scale();
  return dequantize(b, bias, scaling_of(b, units, bias->dtype(), bias->shape()));
}

Value* encode(Builder& b, Value* x, const Encoding& encoding) {
  if (is_float(x->dtype()) && encoding.quantization)
    return quantize(b, x, scaling_of(b, *encoding.quantization, encoding.dtype, x->shape()));
  validate(x->dtype() == encoding.dtype || (is_float(x->dtype()) && is_float(encoding.dtype)),
           "a result of {} is declared as {}", name_of(x->dtype()), name_of(encoding.dtype));
  return cast(b, x, encoding.dtype);
}

Value* recode(Builder& b, Value* stored, const Encoding& from, const Encoding& to) {
  return from == to ? stored : encode(b, decode(b, stored, from), to);
}

Value* encoded_zero(Builder& b, const Encoding& encoding) {
  return b.scalar(encoding.dtype, static_cast<double>(encoding.zero_point()));
}

}  // namespace redpoll
