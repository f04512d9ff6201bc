// Between real numbers and the integers that stand for them: real = (stored - zero) * scale.
//
// Scales and zero points are operands that broadcast, so these operators are elementwise like any other. A quantized
// convolution or matrix product is the ordinary one on `centered` operands, which is exact, and then `requantize`.
//
// A front end may simply say what a quantized operator means: dequantize, compute in float32, activate, quantize.
// The fold_quantized pass turns that into the integer form.
#pragma once

#include "ops/core/elementwise.hpp"

namespace redpoll {

/// Inputs: float32 values, float32 scales, zero points of the result's type.
/// The quotient is a float32, rounds to the nearest even integer, and saturates. NaN becomes the lowest integer.
struct Quantize final : Elementwise {
  std::string_view name() const override { return "Quantize"; }
  void evaluate(const Call& call) const override;
};

/// Inputs: integers, zero points of their type, and for a float32 result the scales. Without those the result is the
/// difference alone, in a wider integer type.
///
/// Constant weights stay narrow until a pass has seen whether an integer kernel can take them.
struct Dequantize final : Elementwise {
  explicit Dequantize(bool may_fold = false) : foldable(may_fold) {}
  std::string_view name() const override { return "Dequantize"; }
  bool is_foldable() const override { return foldable; }
  void evaluate(const Call& call) const override;

  bool foldable;
};

/// Operands that broadcast against the tensor that they describe.
struct Scaling {
  Value* scale;
  Value* zero;  ///< Its type is the stored one.
};

/// For a tensor of the given stored type and shape.
Scaling scaling_of(Builder& b, const Quantization& quantization, DType stored, const Shape& shape);

/// Shapes scales or zero points to broadcast against a tensor of `shape`. They are one for all, a vector along
/// `axis`, or with a `block_size` a tensor like `shape` that has one entry for each block along `axis`.
Value* spread_parameter(Builder& b, Value* parameter, const Shape& shape, int64_t axis, int64_t block_size = 0);

Value* quantize(Builder& b, Value* x, const Scaling& scaling);
Value* dequantize(Builder& b, Value* x, const Scaling& scaling);

/// x - zero, in the type in which products add up. A null `zero` is 0.
Value* centered(Builder& b, Value* x, Value* zero, DType sum_type = DType::kInt32);

/// The one requantization rule: the sum as a float32, times a float32 multiplier, to the nearest even integer.
Value* requantize(Builder& b, Value* sums, Value* multiplier, Value* zero);

/// A uint8 scaling whose range is that of `x`, extended to hold 0.
Scaling fit_scaling(Builder& b, Value* x);

}  // namespace redpoll
