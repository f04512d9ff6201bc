#include "base/strided.hpp"

#include <algorithm>
#include <utility>

#include "base/watch.hpp"

namespace redpoll {
namespace {

// A tile's source and target fit the first-level cache together.
constexpr int64_t kTileBytes = 16384;

// A transposed tile spans a few cache lines each way.
constexpr int64_t kTransposedColumns = 64;
// With fewer rows or columns, it cannot be turned in vectors.
constexpr int64_t kMinTransposedSide = 4;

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
                         FastCopy fast)
    : whole_{element_size}, source_offset_(source.offset), target_offset_(target.offset), fast_(fast) {
  if (shape.product() == 0) return;
  const LoopNest nest(shape, std::array{source.strides, target.strides}, 3);
  const auto axis_at = [&](int axis) {
    return CopyAxis{nest.shape[axis], nest.strides[0][axis], nest.strides[1][axis]};
  };
  const int column_axis = nest.rank() - 1;
  whole_.columns = axis_at(column_axis);
  // Where the source is dense along another axis, that one becomes the rows, so both sides use whole cache lines.
  int row_axis = column_axis - 1;
  for (int axis = 0; axis < column_axis && whole_.columns.source_stride > 1; ++axis) {
    if (nest.strides[0][axis] == 1) row_axis = axis;
  }
  whole_.rows = axis_at(row_axis);
  const int layer_axis = row_axis == column_axis - 1 ? row_axis - 1 : column_axis - 1;
  layers_ = axis_at(layer_axis);

  const int64_t room = kTileBytes / element_size;
  part_columns_ = std::min(whole_.columns.extent,
                           whole_.is_transposed() ? std::max(kTransposedColumns, room / whole_.rows.extent) : room);
  part_rows_ = std::min(whole_.rows.extent, room / part_columns_);
  part_layers_ = std::min(layers_.extent, room / (part_columns_ * part_rows_));
  joins_layers_ = whole_.is_transposed() && whole_.columns.extent < kMinTransposedSide &&
                  whole_.rows.extent >= kMinTransposedSide && layers_.target_stride == whole_.columns.extent;

  const auto add_to_grid = [&](const CopyAxis& axis, int64_t step) {
    grid_.push_back(div_up(axis.extent, step));
    source_steps_.push_back(axis.source_stride * step);
    target_steps_.push_back(axis.target_stride * step);
  };
  for (int axis = 0; axis < column_axis; ++axis) {
    if (axis != row_axis && axis != layer_axis) add_to_grid(axis_at(axis), 1);
  }
  add_to_grid(layers_, part_layers_);
  add_to_grid(whole_.rows, part_rows_);
  add_to_grid(whole_.columns, part_columns_);
  parts_ = grid_.product();
}

// In the target, each layer's few columns go on from those of the layer before. So all are gathered into one wide tile.
void StridedCopy::transpose_layers(const Tile& tile, int64_t layers, const std::byte* source, std::byte* target) const {
  alignas(64) std::array<std::byte, kTileBytes> gathered;
  const auto& [size, rows, columns] = tile;
  for (int64_t column = 0; column < columns.extent; ++column) {
    copy_tile({size, {layers, layers_.source_stride, columns.extent * rows.extent}, {rows.extent, 1, 1}},
              source + column * columns.source_stride * size, gathered.data() + column * rows.extent * size);
  }
  copy_tile({size, rows, {layers * columns.extent, rows.extent, 1}}, gathered.data(), target, fast_);
}

void StridedCopy::run(const void* source, void* target, int64_t first_part, int64_t last_part) const {
  const int64_t size = whole_.element_size;
  Tile tile = whole_;
  WorkBatch work;
  Extents index = unravel(first_part, grid_);
  for (int64_t part = first_part; part < last_part; ++part, advance(index, grid_)) {
    tile.rows.extent = std::min(part_rows_, whole_.rows.extent - index.end()[-2] * part_rows_);
    tile.columns.extent = std::min(part_columns_, whole_.columns.extent - index.back() * part_columns_);
    const int64_t from = source_offset_ + dot(index, source_steps_);
    const int64_t to = target_offset_ + dot(index, target_steps_);
    const int64_t layers = std::min(part_layers_, layers_.extent - index.end()[-3] * part_layers_);
    work.count(layers * tile.rows.extent * tile.columns.extent);
    if (joins_layers_) {
      transpose_layers(tile, layers, static_cast<const std::byte*>(source) + from * size,
                       static_cast<std::byte*>(target) + to * size);
      continue;
    }
    for (int64_t layer = 0; layer < layers; ++layer) {
      copy_tile(tile, static_cast<const std::byte*>(source) + (from + layer * layers_.source_stride) * size,
                static_cast<std::byte*>(target) + (to + layer * layers_.target_stride) * size, fast_);
    }
  }
}

}  // namespace redpoll
