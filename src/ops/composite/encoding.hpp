// For the formats in which each tensor says how it stores its numbers, and operators take any of those forms.
#pragma once

#include <memory>

#include "ops/builder/builder.hpp"

namespace redpoll {

struct Encoding {
  /// Of a tensor with one scale; 1 and 0 for one that is not quantized.
  float scale() const { return quantization ? quantization->scales[0] : 1; }
  int64_t zero_point() const { return quantization ? quantization->zero_points[0] : 0; }

  bool operator==(const Encoding& other) const;

  DType dtype = DType::kFloat32;
  std::shared_ptr<const Quantization> quantization;  ///< If given, it has a zero point for each scale.
};

/// The numbers that `stored` stands for: float32 for quantized integers and narrow floats, and otherwise itself.
/// Integers of 32 bits and more count as plain, because only a bias is quantized so.
Value* decode(Builder& b, Value* stored, const Encoding& encoding);

/// The bias of a product of `x` and `weights`. An integer one is in the units of that product, whatever its own tensor
/// says. Null stays null.
Value* decode_bias(Builder& b, Value* bias, const Encoding& x, const Encoding& weights);

/// Rounds floats to the encoding. Anything else must have its type already.
Value* encode(Builder& b, Value* x, const Encoding& encoding);

/// The same numbers in another encoding.
Value* recode(Builder& b, Value* stored, const Encoding& from, const Encoding& to);

/// The scalar that stands for 0.
Value* encoded_zero(Builder& b, const Encoding& encoding);

}  // namespace redpoll
