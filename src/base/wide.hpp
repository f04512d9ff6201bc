// Arithmetic on any element type, by way of three wide ones: double, int64_t and uint64_t.
// Plain evaluation is written once against these, so two dozen types cost three instantiations.
#pragma once

#include "base/dtype.hpp"

namespace redpoll {

/// Reads `count` elements, `stride` apart, starting at element `first` of `source`.
template <class Wide>
void widen(DType dtype, const void* source, int64_t first, int64_t stride, int64_t count, Wide* out);

/// Writes `count` adjacent elements, starting at element `first` of `target`.
/// Floats round to nearest even. A float becomes an integer by truncation, with NaN as 0 and saturation at
/// 64 bits; integers then wrap to the target's width.
template <class Wide>
void narrow(const Wide* values, int64_t count, DType dtype, void* target, int64_t first);

/// Converts `count` adjacent elements, with the result of `widen` and then `narrow`.
void convert_elements(DType from, const void* source, DType to, void* target, int64_t count);

/// Calls `function` with a zero of the wide type that holds every value of `dtype`.
template <class Function>
void with_wide_type(DType dtype, Function&& function) {
  if (is_float(dtype)) {
    function(double{});
  } else if (dtype == DType::kUInt64) {
    function(uint64_t{});
  } else {
    function(int64_t{});
  }
}

}  // namespace redpoll
