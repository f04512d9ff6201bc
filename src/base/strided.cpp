#include "base/strided.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace redpoll {
namespace {

// A tile's source and target fit the first-level cache together.
constexpr int64_t kTileBytes = 16384;

constexpr int64_t kLineBytes = 64;

// A transposed tile spans a few cache lines each way.
constexpr int64_t kTransposedColumns = 64;

template <class T>
void copy_row(const std::byte* source, int64_t source_stride, std::byte* target, int64_t target_stride, int64_t count) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  if (source_stride == 0 && target_stride == 1) {
    T value;
    std::memcpy(&value, source, kSize);
    for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * kSize, &value, kSize);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(target + i * target_stride * kSize, source + i * source_stride * kSize, kSize);
  }
}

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

auto square_transposer(int64_t element_size) {
  if (element_size == 4) return transpose_squares<std::uint32_t>;
  if (element_size == 8) return transpose_squares<uint64_t>;
  return element_size == 2 ? transpose_squares<std::uint16_t> : transpose_squares<std::uint8_t>;
}

auto row_copier(int64_t element_size) {
  if (element_size == 4) return copy_row<std::uint32_t>;
  if (element_size == 8) return copy_row<uint64_t>;
  return element_size == 2 ? copy_row<std::uint16_t> : copy_row<std::uint8_t>;
}

}  // namespace

LoopNest::LoopNest(const Extents& full_shape, std::span<const Extents> full_strides, int min_rank) {
  const size_t operands = full_strides.size();
  for (int axis = 0; axis < full_shape.size(); ++axis) {
    if (full_shape[axis] == 1) continue;
    bool merges = !shape.empty();
    for (size_t i = 0; merges && i < operands; ++i)
      merges = strides[i].back() == full_strides[i][axis] * full_shape[axis];
    if (merges) {
      shape.back() *= full_shape[axis];
      for (size_t i = 0; i < operands; ++i) strides[i].back() = full_strides[i][axis];
    } else {
      shape.push_back(full_shape[axis]);
      for (size_t i = 0; i < operands; ++i) strides[i].push_back(full_strides[i][axis]);
    }
  }
  const auto push_front = [](Extents& extents, int64_t value) {
    extents.push_back(value);
    for (int axis = extents.size() - 1; axis > 0; --axis) std::swap(extents[axis], extents[axis - 1]);
  };
  while (rank() < min_rank) {
    push_front(shape, 1);
    for (size_t i = 0; i < operands; ++i) push_front(strides[i], 0);
  }
}

StridedCopy::StridedCopy(const Extents& shape, const Layout& source, const Layout& target, int64_t element_size,
                         TransposeFunction transpose)
    : element_size_(element_size), source_offset_(source.offset), target_offset_(target.offset), transpose_(transpose) {
  if (shape.product() == 0) return;
  const LoopNest nest(shape, std::array{source.strides, target.strides}, 2);
  const auto axis_at = [&](int axis) { return Axis{nest.shape[axis], nest.strides[0][axis], nest.strides[1][axis]}; };
  const int column_axis = nest.rank() - 1;
  columns_ = axis_at(column_axis);

  // Where the source is dense along another axis, that one becomes the rows, so both sides use whole cache lines.
  int row_axis = column_axis - 1;
  for (int axis = 0; axis < column_axis && columns_.source_stride > 1; ++axis) {
    if (nest.strides[0][axis] == 1) row_axis = axis;
  }
  rows_ = axis_at(row_axis);
  const bool transposed = rows_.source_stride == 1 && columns_.source_stride > 1;
  if (!transposed || element_size != 4 || columns_.target_stride != 1) transpose_ = nullptr;

  const int64_t tile = kTileBytes / element_size;
  tile_columns_ = std::min(columns_.extent, transposed ? std::max(kTransposedColumns, tile / rows_.extent) : tile);
  tile_rows_ = std::min(rows_.extent, tile / tile_columns_);
  const auto add_to_grid = [&](const Axis& axis, int64_t step) {
    grid_.push_back(div_up(axis.extent, step));
    source_steps_.push_back(axis.source_stride * step);
    target_steps_.push_back(axis.target_stride * step);
  };
  for (int axis = 0; axis < column_axis; ++axis) {
    if (axis != row_axis) add_to_grid(axis_at(axis), 1);
  }
  add_to_grid(rows_, tile_rows_);
  add_to_grid(columns_, tile_columns_);
  parts_ = grid_.product();
}

void StridedCopy::run(const void* source, void* target, int64_t first_part, int64_t last_part) const {
  Extents index = unravel(first_part, grid_);
  for (int64_t part = first_part; part < last_part; ++part, advance(index, grid_)) {
    copy_tile(static_cast<const std::byte*>(source) + (source_offset_ + dot(index, source_steps_)) * element_size_,
              static_cast<std::byte*>(target) + (target_offset_ + dot(index, target_steps_)) * element_size_,
              std::min(tile_rows_, rows_.extent - index[index.size() - 2] * tile_rows_),
              std::min(tile_columns_, columns_.extent - index.back() * tile_columns_));
  }
}

void StridedCopy::copy_tile(const std::byte* source, std::byte* target, int64_t rows, int64_t columns) const {
  if (transpose_ != nullptr) {
    return transpose_(reinterpret_cast<const float*>(source), columns_.source_stride, reinterpret_cast<float*>(target),
                      rows_.target_stride, rows, columns);
  }
  if (rows_.source_stride == 1 && columns_.source_stride > 1 && columns_.target_stride == 1 &&
      square_transposer(element_size_)(source, columns_.source_stride, target, rows_.target_stride, rows, columns))
    return;
  if (columns_.source_stride == 1 && columns_.target_stride == 1 && columns >= std::min<int64_t>(rows, 4)) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(target + row * rows_.target_stride * element_size_,
                  source + row * rows_.source_stride * element_size_, columns * element_size_);
    }
    return;
  }
  // A very short inner loop is all overhead, so such a tile is walked the other way.
  const bool by_column = columns < std::min<int64_t>(rows, 8);
  const Axis& outer = by_column ? columns_ : rows_;
  const Axis& inner = by_column ? rows_ : columns_;
  const auto copy = row_copier(element_size_);
  for (int64_t i = 0; i < (by_column ? columns : rows); ++i) {
    copy(source + i * outer.source_stride * element_size_, inner.source_stride,
         target + i * outer.target_stride * element_size_, inner.target_stride, by_column ? rows : columns);
  }
}

}  // namespace redpoll
