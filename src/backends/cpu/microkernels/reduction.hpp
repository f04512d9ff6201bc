// What the reductions along rows and down columns share.
#pragma once

#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

/// Calls `body(step, identity)` with the function that the reduction repeats.
template <class Body>
HWY_INLINE void with_step(ReduceKind kind, const Body& body) {
  if (kind == ReduceKind::kMax) return body([](Vec a, Vec b) HWY_ATTR { return maximum(a, b); }, -INFINITY);
  if (kind == ReduceKind::kMin) return body([](Vec a, Vec b) HWY_ATTR { return minimum(a, b); }, INFINITY);
  if (kind == ReduceKind::kProd) return body([](Vec a, Vec b) HWY_ATTR { return a * b; }, 1.0F);
  return body([](Vec a, Vec b) HWY_ATTR { return a + b; }, 0.0F);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
