// What the quantized operators of com.microsoft share with the standard ones.
#pragma once

#include "import/onnx/operation.hpp"
#include "ops/core/quantize.hpp"

namespace redpoll::onnx {

/// The scale at this input and the zero point at the next, one for the whole tensor.
Scaling scaling_at(Builder& b, const Operation& n, size_t scale, DType stored);

/// A vector of parameters runs along `axis` of `x`. Any other shape broadcasts as it is.
Value* along(Builder& b, Value* parameter, const Value* x, int64_t axis);

Value* multiplier_of(Builder& b, Value* x_scale, Value* weight_scale, Value* result_scale);

/// In int32. The zero points may be null.
Value* integer_product(Builder& b, Value* x, Value* x_zero, Value* y, Value* y_zero);

Values lower_quantize(Builder& b, const Operation& n);
Values lower_dequantize(Builder& b, const Operation& n);
Values lower_qlinear_conv(Builder& b, const Operation& n);

}  // namespace redpoll::onnx
