// What the kernels that hold a depthwise convolution share.
#pragma once

#include "backends/cpu/conv/sliding.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/gemm/packed_weights.hpp"

namespace redpoll::cpu {

/// Whether each channel has one filter of its own, over up to three axes.
bool is_depthwise(const Conv& conv, const Value* weights);

/// From [channels, taps] to [taps, channels], with the channels padded to whole vectors.
Weights<> pack_taps(const Value* value, const Context& context, PackedWeights& shared);

/// The convolution and its epilogue during one run, for a piece at a time.
class Depthwise {
 public:
  /// `scratch` holds the bias.
  Depthwise(const Microkernels& ukernels, const Epilogue& epilogue, const float* weights, const Call& call,
            float* scratch);

  /// `offset` is that of the piece's first result, in an operand of the result's shape.
  void operator()(const Sliding::Piece& piece, int64_t offset = 0) const;

 private:
  const Microkernels& ukernels_;
  FloatEpilogue epilogue_;
  const float* weights_;
  int64_t padded_channels_;
  const float* bias_;
};

}  // namespace redpoll::cpu
