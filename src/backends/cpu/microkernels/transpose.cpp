#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

#if HWY_TARGET != HWY_SCALAR
// Four floats from every fourth row, until the vector is full.
template <class D>
HWY_INLINE hn::Vec<D> load_quads(D d, const float* source, int64_t stride) {
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(D()));
  if constexpr (kWidth == 4) {
    return hn::LoadU(d, source);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_quads(half, source + kWidth / 2 * stride, stride), load_quads(half, source, stride));
  }
}

// Four rows of the target, a vector long. What is left after the loads needs only shuffles within 128 bits.
template <class D>
HWY_INLINE void transpose_block(D d, const float* source, int64_t source_stride, float* target, int64_t target_stride) {
  const auto a = load_quads(d, source, source_stride);
  const auto b = load_quads(d, source + source_stride, source_stride);
  const auto c = load_quads(d, source + 2 * source_stride, source_stride);
  const auto e = load_quads(d, source + 3 * source_stride, source_stride);
  const auto low_ac = hn::InterleaveLower(d, a, c);
  const auto low_be = hn::InterleaveLower(d, b, e);
  const auto high_ac = hn::InterleaveUpper(d, a, c);
  const auto high_be = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, low_ac, low_be), d, target);
  hn::StoreU(hn::InterleaveUpper(d, low_ac, low_be), d, target + target_stride);
  hn::StoreU(hn::InterleaveLower(d, high_ac, high_be), d, target + 2 * target_stride);
  hn::StoreU(hn::InterleaveUpper(d, high_ac, high_be), d, target + 3 * target_stride);
}

// The last block of each axis overlaps the one before it. A cache line of the source is used up at once, since with a
// stride that is a power of two, few of them can be in the cache together.
template <class D>
void transpose_blocks(D d, const float* source, int64_t source_stride, float* target, int64_t target_stride,
                      int64_t rows, int64_t columns) {
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(D()));
  constexpr int64_t kLine = 16;
  if constexpr (kWidth > 4) {
    if (columns < kWidth)
      return transpose_blocks(hn::Half<D>(), source, source_stride, target, target_stride, rows, columns);
  }
  for (int64_t first = 0; first < rows; first += kLine) {
    for (int64_t column = 0; column < columns; column += kWidth) {
      const int64_t c = std::min(column, columns - kWidth);
      for (int64_t row = first; row < std::min(first + kLine, rows); row += 4) {
        const int64_t r = std::min(row, rows - 4);
        transpose_block(d, source + c * source_stride + r, source_stride, target + r * target_stride + c,
                        target_stride);
      }
    }
  }
}
#endif

// Between pixels of a few channels and a plane for each, as at the start of most vision models.
template <int kChannels, bool kInterleaves, class T>
void convert_planes(const T* source, T* target, int64_t stride, int64_t pixels) {
  const hn::ScalableTag<T> d;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(d));
  for (int64_t pixel = 0; pixel < pixels; pixel += kWidth) {
    const int64_t i = std::min(pixel, pixels - kWidth);
    hn::Vec<decltype(d)> v[kChannels];
    if constexpr (kInterleaves) {
      REDPOLL_UNROLL
      for (int c = 0; c < kChannels; ++c) v[c] = hn::LoadU(d, source + c * stride + i);
      if constexpr (kChannels == 2) hn::StoreInterleaved2(v[0], v[1], d, target + 2 * i);
      if constexpr (kChannels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, target + 3 * i);
    } else {
      if constexpr (kChannels == 2) hn::LoadInterleaved2(d, source + 2 * i, v[0], v[1]);
      if constexpr (kChannels == 3) hn::LoadInterleaved3(d, source + 3 * i, v[0], v[1], v[2]);
      REDPOLL_UNROLL
      for (int c = 0; c < kChannels; ++c) hn::StoreU(v[c], d, target + c * stride + i);
    }
  }
}

template <class T>
bool transpose_thin(const T* source, int64_t source_stride, T* target, int64_t target_stride, int64_t rows,
                    int64_t columns) {
  if (kLanes == 1 || std::max(rows, columns) * static_cast<int64_t>(sizeof(T)) < 4 * kLanes) return false;
  if (columns == target_stride && (columns == 2 || columns == 3)) {
    (columns == 2 ? convert_planes<2, true, T> : convert_planes<3, true, T>)(source, target, source_stride, rows);
    return true;
  }
  if (rows != source_stride || (rows != 2 && rows != 3)) return false;
  (rows == 2 ? convert_planes<2, false, T> : convert_planes<3, false, T>)(source, target, target_stride, columns);
  return true;
}

// Dense rows of a few vectors, for which a call to memcpy would take as long as the copy.
bool copy_short_rows(const Tile tile, const std::byte* source, std::byte* target) {
  constexpr int64_t kVectorBytes = kLanes * kWordBytes;
  const auto& [size, rows, columns] = tile;
  const int64_t last = columns.extent * size - kVectorBytes;
  if (kLanes < 8 || columns.source_stride != 1 || columns.target_stride != 1 || last < 0 || last >= 8 * kVectorBytes)
    return false;
  for (int64_t row = 0; row < rows.extent; ++row) {
    const auto* const from = reinterpret_cast<const std::uint8_t*>(source) + row * rows.source_stride * size;
    auto* const to = reinterpret_cast<std::uint8_t*>(target) + row * rows.target_stride * size;
    for (int64_t at = 0; at < last; at = opaque(at + kVectorBytes))
      hn::StoreU(hn::LoadU(kOctets, from + at), kOctets, to + at);
    hn::StoreU(hn::LoadU(kOctets, from + last), kOctets, to + last);
  }
  return true;
}

}  // namespace

void transpose(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
               int64_t columns) {
  if (constexpr int64_t kMaxAtOnce = 1 << 18; rows * columns > kMaxAtOnce) {
    const int64_t half = std::max(rows, columns) / 2;
    count_work(kMaxAtOnce);
    if (rows > columns) {
      transpose(source, source_stride, target, target_stride, half, columns);
      return transpose(source + half, source_stride, target + half * target_stride, target_stride, rows - half,
                       columns);
    }
    transpose(source, source_stride, target, target_stride, rows, half);
    return transpose(source + half * source_stride, source_stride, target + half, target_stride, rows, columns - half);
  }
#if HWY_TARGET != HWY_SCALAR
  if (rows >= 4 && columns >= 4)
    return transpose_blocks(kFloats, source, source_stride, target, target_stride, rows, columns);
#endif
  if (!transpose_thin(source, source_stride, target, target_stride, rows, columns))
    copy_tile({sizeof(float), {rows, 1, target_stride}, {columns, source_stride, 1}}, source, target);
}

bool fast_copy(const Tile& tile, const std::byte* source, std::byte* target) {
  const auto& [size, rows, columns] = tile;
  if (!tile.is_transposed()) return copy_short_rows(tile, source, target);
  if (size == sizeof(float)) {
    transpose(reinterpret_cast<const float*>(source), columns.source_stride, reinterpret_cast<float*>(target),
              rows.target_stride, rows.extent, columns.extent);
    return true;
  }
  return size == 1 &&
         transpose_thin(reinterpret_cast<const std::uint8_t*>(source), columns.source_stride,
                        reinterpret_cast<std::uint8_t*>(target), rows.target_stride, rows.extent, columns.extent);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
