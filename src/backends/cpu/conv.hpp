// What the kernels that hold a dense convolution share.
#pragma once

#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/gemm.hpp"
#include "backends/cpu/weights.hpp"

namespace redpoll::cpu {

Weights pack_filters(const Value* value, int64_t groups, const Context& context, PackedWeights& shared);

/// `image` includes its border, and counts its channels in words.
Gemm::Geometry geometry_of(const Conv& conv, const Extents& image, const Extents& output);

Gemm::Operands operands_of(const Epilogue& epilogue, const Call& call, const float* a, const float* packed, float* c);

inline double convolution_operations(const TensorRef& result, const TensorRef& weights) {
  return operations_of(result, weights.shape.product(1, weights.rank()));
}

}  // namespace redpoll::cpu
