// WebAssembly's relaxed SIMD, which Highway does not use. These overloads are chosen over its templates.
#pragma once

#include <hwy/highway.h>

#ifdef __wasm_relaxed_simd__
namespace hwy::HWY_NAMESPACE {

// NOLINTBEGIN(readability-identifier-naming)

/// Fused where the processor can. No kernel may count on that.
HWY_INLINE Vec128<float> MulAdd(Vec128<float> x, Vec128<float> y, Vec128<float> sum) {
  return {wasm_f32x4_relaxed_madd(x.raw, y.raw, sum.raw)};
}

HWY_INLINE Vec128<float> NegMulAdd(Vec128<float> x, Vec128<float> y, Vec128<float> sum) {
  return {wasm_f32x4_relaxed_nmadd(x.raw, y.raw, sum.raw)};
}

// NOLINTEND(readability-identifier-naming)

}  // namespace hwy::HWY_NAMESPACE
#endif
