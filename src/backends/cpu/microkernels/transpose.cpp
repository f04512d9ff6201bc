#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// Blocks of four by four need only shuffles within 128 bits, which every instruction set has.
constexpr int64_t kBlock = kLanes >= 4 ? 4 : 1;

HWY_INLINE void transpose_block(const float* source, int64_t source_stride, float* target, int64_t target_stride) {
#if HWY_TARGET == HWY_SCALAR
  std::memcpy(target, source, sizeof(float));
  static_cast<void>(source_stride + target_stride);
#else
  const hn::Full128<float> d;
  const auto a = hn::LoadU(d, source);
  const auto b = hn::LoadU(d, source + source_stride);
  const auto c = hn::LoadU(d, source + 2 * source_stride);
  const auto e = hn::LoadU(d, source + 3 * source_stride);
  const auto low_ac = hn::InterleaveLower(d, a, c);
  const auto low_be = hn::InterleaveLower(d, b, e);
  const auto high_ac = hn::InterleaveUpper(d, a, c);
  const auto high_be = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, low_ac, low_be), d, target);
  hn::StoreU(hn::InterleaveUpper(d, low_ac, low_be), d, target + target_stride);
  hn::StoreU(hn::InterleaveLower(d, high_ac, high_be), d, target + 2 * target_stride);
  hn::StoreU(hn::InterleaveUpper(d, high_ac, high_be), d, target + 3 * target_stride);
#endif
}

}  // namespace

void transpose(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
               int64_t columns) {
  int64_t row = 0;
  if (columns == 3 && target_stride == 3) {  // Planar colour to interleaved, at the start of most vision models.
    for (; row + kLanes <= rows; row += kLanes) {
      hn::StoreInterleaved3(load(source + row), load(source + source_stride + row),
                            load(source + 2 * source_stride + row), kFloats, target + 3 * row);
    }
  } else if (rows >= kBlock && columns >= kBlock) {
    // The last block of each axis overlaps the one before it.
    for (; row < rows; row += kBlock) {
      const int64_t r = std::min(row, rows - kBlock);
      for (int64_t column = 0; column < columns; column += kBlock) {
        const int64_t c = std::min(column, columns - kBlock);
        transpose_block(source + c * source_stride + r, source_stride, target + r * target_stride + c, target_stride);
      }
    }
  }
  for (; row < rows; ++row) {
    for (int64_t c = 0; c < columns; ++c) {
      std::memcpy(target + row * target_stride + c, source + c * source_stride + row, sizeof(float));
    }
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
