// The plain evaluation of elementwise operators.
#pragma once

#include <array>

#include "base/strided.hpp"
#include "ops/builder/operator.hpp"

namespace redpoll {

/// Widens the broadcast inputs a chunk at a time. `compute(chunks, count)` leaves its results in the first chunk.
template <class Wide, size_t kInputs, class Compute>
void map_chunks(const Call& call, const Compute& compute) {
  constexpr int64_t kChunk = 256;
  const TensorRef& out = call.output();
  std::array<Extents, kInputs> strides;
  for (size_t i = 0; i < kInputs; ++i) strides[i] = broadcast_strides(call.input(i).shape, out.rank());
  const LoopNest nest(out.shape, strides);
  std::array<std::array<Wide, kChunk>, kInputs> chunks;
  int64_t written = 0;
  nest.for_each_row([&](const Extents& row) {
    for (int64_t start = 0; start < nest.shape.back(); start += kChunk) {
      const int64_t count = std::min(kChunk, nest.shape.back() - start);
      for (size_t i = 0; i < kInputs; ++i) {
        const int64_t step = nest.strides[i].back();
        const TensorRef& in = call.input(i);
        widen(in.dtype, in.data, dot(row, nest.strides[i]) + start * step, step, count, chunks[i].data());
      }
      compute(chunks, count);
      narrow(chunks[0].data(), count, out.dtype, out.data, written);
      written += count;
    }
  });
}

}  // namespace redpoll
