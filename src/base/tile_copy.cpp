#include "base/tile_copy.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace redpoll {
namespace {

constexpr int64_t kLineBytes = 64;
// Up to here, a call to memcpy costs more than the wider vectors that it may have save.
constexpr int64_t kShortRowBytes = 256;

// Transposes squares whose rows are 16 bytes, which every processor has vectors for.
template <class T>
struct Square {
  static constexpr int64_t kSide = 16 / sizeof(T);
  using Row [[gnu::vector_size(16)]] = T;

  // Alternate elements of the first or the second halves.
  template <size_t kHalf, size_t... kIndex>
  static Row zip(Row a, Row b, std::index_sequence<kIndex...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (kHalf * kSide / 2 + kIndex / 2 + kIndex % 2 * kSide)...);
  }

  // The strides are in bytes. Each round of zips moves one bit of the row's number into the column's.
  static void transpose(const std::byte* source, int64_t source_stride, std::byte* target, int64_t target_stride) {
    Row rows[2][kSide];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kSide; ++i) std::memcpy(&rows[0][i], source + i * source_stride, sizeof(Row));
    int from = 0;
#pragma GCC unroll 4
    for (int64_t done = 1; done < kSide; done *= 2, from = 1 - from) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kSide / 2; ++i) {
        rows[1 - from][2 * i] = zip<0>(rows[from][i], rows[from][i + kSide / 2], std::make_index_sequence<kSide>());
        rows[1 - from][2 * i + 1] = zip<1>(rows[from][i], rows[from][i + kSide / 2], std::make_index_sequence<kSide>());
      }
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kSide; ++i) std::memcpy(target + i * target_stride, &rows[from][i], sizeof(Row));
  }
};

// Returns false if a square does not fit. The last squares overlap those before them.
template <class T>
bool transpose_squares(const std::byte* source, int64_t source_stride, std::byte* target, int64_t target_stride,
                       int64_t rows, int64_t columns) {
  constexpr int64_t kSide = Square<T>::kSide;
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  if (rows < kSide || columns < kSide) return false;
  // Both sides are short runs far apart, which the processor does not foresee.
  const auto prefetch = [](const std::byte* first, int64_t runs, int64_t stride, int64_t length) {
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t at = 0; at < length * kSize; at += kLineBytes)
        __builtin_prefetch(first + run * stride * kSize + at, 0, 2);
    }
  };
  prefetch(source, columns, source_stride, rows);
  prefetch(target, rows, target_stride, columns);
  for (int64_t j = 0; j < columns; j += kSide) {
    for (int64_t i = 0, column = std::min(j, columns - kSide); i < rows; i += kSide) {
      const int64_t row = std::min(i, rows - kSide);
      Square<T>::transpose(source + (column * source_stride + row) * kSize, source_stride * kSize,
                           target + (row * target_stride + column) * kSize, target_stride * kSize);
    }
  }
  return true;
}

// Rows of at least kPiece bytes, of which the last piece overlaps the one before. With `kFills`, a row is all one
// element.
template <class T, int64_t kPiece, bool kFills>
void copy_in_pieces(const Tile tile, const std::byte* source, std::byte* target) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  const int64_t last = tile.columns.extent * kSize - kPiece;
  if constexpr (kPiece > kSize) {
    if (last < 0) return copy_in_pieces<T, kPiece / 2, kFills>(tile, source, target);
  }
  for (int64_t row = 0; row < tile.rows.extent; ++row) {
    const std::byte* const from = source + row * tile.rows.source_stride * kSize;
    std::byte* const to = target + row * tile.rows.target_stride * kSize;
    T same[kPiece / kSize];
    for (T& element : same) std::memcpy(&element, from, kSize);
    const auto copy = [&](int64_t at) { std::memcpy(to + at, kFills ? static_cast<void*>(same) : from + at, kPiece); };
    for (int64_t at = 0; at < last; at += kPiece) copy(at);
    copy(last);
  }
}

template <class T>
void copy_one_by_one(const CopyAxis outer, const CopyAxis inner, const std::byte* source, std::byte* target) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  for (int64_t i = 0; i < outer.extent; ++i) {
    const std::byte* const from = source + i * outer.source_stride * kSize;
    std::byte* const to = target + i * outer.target_stride * kSize;
#pragma GCC unroll 4
    for (int64_t j = 0; j < inner.extent; ++j)
      std::memcpy(to + j * inner.target_stride * kSize, from + j * inner.source_stride * kSize, kSize);
  }
}

template <class T>
void copy_tile_of(const Tile& tile, const std::byte* source, std::byte* target) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  const auto& [size, rows, columns] = tile;
  if (tile.is_transposed() &&
      transpose_squares<T>(source, columns.source_stride, target, rows.target_stride, rows.extent, columns.extent))
    return;
  if (columns.target_stride == 1 && columns.source_stride == 0)
    return copy_in_pieces<T, 64, true>(tile, source, target);
  if (columns.target_stride == 1 && columns.source_stride == 1) {
    if (columns.extent * kSize <= kShortRowBytes) return copy_in_pieces<T, 64, false>(tile, source, target);
    for (int64_t row = 0; row < rows.extent; ++row) {
      std::memcpy(target + row * rows.target_stride * kSize, source + row * rows.source_stride * kSize,
                  columns.extent * kSize);
    }
    return;
  }
  // A very short inner loop is all overhead, so such a tile is walked the other way.
  const bool by_column = columns.extent < std::min<int64_t>(rows.extent, 8);
  copy_one_by_one<T>(by_column ? columns : rows, by_column ? rows : columns, source, target);
}

}  // namespace

void copy_tile(const Tile& tile, const void* source, void* target, FastCopy fast) {
  const auto* from = static_cast<const std::byte*>(source);
  auto* to = static_cast<std::byte*>(target);
  if (tile.rows.extent == 0 || tile.columns.extent == 0) return;
  if (fast != nullptr && fast(tile, from, to)) return;
  if (tile.element_size == 4) return copy_tile_of<std::uint32_t>(tile, from, to);
  if (tile.element_size == 8) return copy_tile_of<uint64_t>(tile, from, to);
  (tile.element_size == 2 ? copy_tile_of<std::uint16_t> : copy_tile_of<std::uint8_t>)(tile, from, to);
}

}  // namespace redpoll
