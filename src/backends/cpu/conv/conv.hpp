// What the kernels that hold a dense convolution share.
#pragma once

#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/gemm/float_gemm.hpp"
#include "backends/cpu/gemm/packed_weights.hpp"

namespace redpoll::cpu {

Weights<> pack_filters(const Value* value, int64_t groups, const Context& context, PackedWeights& shared);

/// Null unless the filters are constant and of one group.
std::unique_ptr<WeightSurvey> survey_filters(const Value* value, int64_t groups, const Weights<>& packed,
                                             const Context& context);

/// `image` includes its border, and counts its channels in words.
Gemm::Geometry geometry_of(const Conv& conv, const Extents& image, const Extents& output);

/// The same for a convolution that may have only some of the output's channels.
Gemm::Geometry geometry_of(const FusedConv& op, const Extents& image, const Call& call);

/// Whether it is a matrix product of the image as it lies.
bool is_pointwise(const Conv& conv);

inline double convolution_operations(const Extents& result, const TensorRef& weights) {
  return 2 * static_cast<double>(result.product(0, result.size() - 1)) * static_cast<double>(weights.count());
}

}  // namespace redpoll::cpu
