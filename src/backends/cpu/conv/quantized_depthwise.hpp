#pragma once

#include "backends/cpu/conv/sliding.hpp"

namespace redpoll::cpu {

/// The weights of a depthwise convolution of integers. A few of their products add up exactly in float32, so the float
/// kernel does the work, on whole numbers.
class QuantizedTaps {
 public:
  /// From constants.
  QuantizedTaps(const Value* stored, const Value* zeros, const Context& context);

  /// Whether the sums are exact for all inputs of this type.
  bool is_exact_for(DType dtype) const { return heaviest_ <= int64_t{1} << (24 - bits_of(dtype)); }

  /// As Microkernels::depthwise takes them.
  const float* weights(const Sliding::Piece& piece) const {
    return no_bias() + (1 + piece.first_tap * piece.row.taps) * rows_.shape()[1];
  }
  const float* no_bias() const { return rows_.values<float>().data(); }

 private:
  Tensor rows_;           // A row of zeros, then a row for each tap.
  int64_t heaviest_ = 0;  // The greatest sum of one filter's magnitudes.
};

}  // namespace redpoll::cpu
