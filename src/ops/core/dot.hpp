#pragma once

#include <algorithm>
#include <array>

#include "base/tensor_ref.hpp"

namespace redpoll {

/// Evenly spaced elements of a tensor.
struct Line {
  const TensorRef& tensor;
  int64_t first;
  int64_t stride = 1;
};

/// Calls `function` with a zero of the type in which products of `dtype` add up: double, or for integers a type
/// that wraps as they do.
template <class Function>
void with_sum_type(DType dtype, Function&& function) {
  if (is_float(dtype)) {
    function(double{});
  } else {
    function(uint64_t{});
  }
}

/// The inner product behind the plain evaluation of matrix products and convolutions.
template <class Sum>
Sum dot(const Line& x, const Line& y, int64_t count) {
  constexpr int64_t kChunk = 128;
  std::array<Sum, kChunk> xs;
  std::array<Sum, kChunk> ys;
  Sum sum = 0;
  for (int64_t start = 0; start < count; start += kChunk) {
    const int64_t size = std::min(kChunk, count - start);
    widen(x.tensor.dtype, x.tensor.data, x.first + start * x.stride, x.stride, size, xs.data());
    widen(y.tensor.dtype, y.tensor.data, y.first + start * y.stride, y.stride, size, ys.data());
    for (int64_t i = 0; i < size; ++i) sum += xs[i] * ys[i];
  }
  return sum;
}

}  // namespace redpoll
