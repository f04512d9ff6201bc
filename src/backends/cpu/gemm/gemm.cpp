// A task is a block of rows times a run of panels. It goes through the depth in blocks, and within one takes a panel
// at a time over all its rows: the panel is then read from the nearest cache and the rows from the next.
#include "backends/cpu/gemm/gemm.hpp"

#include <algorithm>
#include <array>

namespace redpoll::cpu {
namespace {

// The most rows in a block, whose offsets are on the stack.
constexpr int64_t kMaxBlockRows = 384;

// While the weights stay in the cache, short blocks keep a row's results close together in time.
constexpr int64_t kShortBlockRows = 96;

// Each further block of the depth reloads the results, and each longer one pushes more rows out of the cache.
constexpr int64_t kMaxBlockDepth = 512;

// More tasks than threads, so that a delayed thread holds up little.
constexpr int64_t kTasksPerThread = 4;

}  // namespace

Gemm::Gemm(const Kernels& kernels, Geometry geometry, const Threads& threads)
    : kernels_(kernels),
      geometry_(std::move(geometry)),
      threads_(threads),
      rows_(geometry_.row_shape.product()),
      depth_(std::ssize(geometry_.segments) * geometry_.segment_depth),
      panels_(div_up(geometry_.columns, kernels.panel_width)),
      padded_columns_(round_up(geometry_.columns, kernels.lanes)),
      // Two vector multiply-adds a cycle, and with few rows the time goes to reading the weights.
      cycles_(static_cast<double>(rows_ + 4) * static_cast<double>(depth_ + 4) *
              static_cast<double>(geometry_.groups * div_up(geometry_.columns, kernels.lanes)) / 2),
      thread_count_(threads.worthwhile(cycles_)) {
  const LoopNest rows(geometry_.row_shape, std::array{geometry_.row_strides});
  geometry_.row_shape = rows.shape;
  geometry_.row_strides = rows.strides[0];
  split_depth();
  split_work();
}

void Gemm::split_depth() {
  const int64_t segments = std::ssize(geometry_.segments);
  const int64_t length = geometry_.segment_depth;
  // A single tile of rows meets each weight once, and does best to read them straight through.
  const int64_t limit =
      rows_ <= kernels_.tile_rows || geometry_.keeps_depth_whole ? std::max(depth_, kMaxBlockDepth) : kMaxBlockDepth;
  if (length <= limit) {
    const int64_t blocks = div_up(segments, limit / std::max<int64_t>(length, 1));
    for (int64_t i = 0; i < blocks; ++i) {
      const int64_t first = segments * i / blocks;
      depth_blocks_.push_back({first, segments * (i + 1) / blocks - first, 0, length});
    }
    return;
  }
  const int64_t piece = round_up(div_up(length, div_up(length, limit)), 16);
  for (int64_t segment = 0; segment < segments; ++segment) {
    for (int64_t done = 0; done < length; done += piece) {
      depth_blocks_.push_back({segment, 1, done, std::min(piece, length - done)});
    }
  }
}

void Gemm::split_work() {
  const int64_t budget = l2_cache_bytes() / 2 / kFloatBytes;
  streams_weights_ = packed_floats(kernels_, depth_, geometry_.columns) > budget / 2;
  const int64_t block_depth =
      std::clamp<int64_t>(depth_blocks_[0].segments * depth_blocks_[0].depth, 1, kMaxBlockDepth);
  const int64_t block_rows =
      streams_weights_ ? std::clamp(budget / block_depth, kShortBlockRows, kMaxBlockRows) : kShortBlockRows;
  const int64_t tiles = div_up(rows_, kernels_.tile_rows);
  row_blocks_ = div_up(tiles, block_rows / kernels_.tile_rows);
  if (thread_count_ == 1) return;

  // Threads divide the larger operand, so that each reads only its share of it.
  const int64_t wanted = div_up(thread_count_ * kTasksPerThread, geometry_.groups);
  if (geometry_.columns > rows_) {
    column_blocks_ = std::min(panels_, wanted);
    row_blocks_ = std::clamp(wanted / column_blocks_, row_blocks_, tiles);
  } else {
    row_blocks_ = std::min(tiles, round_up(std::max(row_blocks_, streams_weights_ ? 1 : wanted), thread_count_));
    column_blocks_ = std::min(panels_, div_up(wanted, row_blocks_));
  }
}

void Gemm::run(const Operands& operands, int64_t first_row, int64_t rows) const {
  const auto multiply = operands.are_bfloats ? kernels_.multiply_bfloats : kernels_.multiply;
  run(operands, first_row, rows, [&](const Panel& panel, const Place& place) {
    multiply(panel, {operands.c + place.offset, geometry_.c_stride, !place.is_first,
                     place.is_first && operands.bias != nullptr ? operands.bias + place.column : nullptr,
                     place.is_last && operands.residual != nullptr ? operands.residual + place.offset : nullptr,
                     place.is_last ? operands.bounds : Bounds{},
                     place.is_last && operands.slopes != nullptr ? operands.slopes + place.column : nullptr});
  });
}

void Gemm::run(const Operands& operands, int64_t first_row, int64_t rows, Multiply multiply) const {
  if (geometry_.groups * row_blocks_ * column_blocks_ == 1)
    return run_task(operands, {0, first_row, 0, rows, 0}, multiply);
  const int64_t tiles = div_up(rows, kernels_.tile_rows);
  const int64_t row_blocks = div_up(row_blocks_ * tiles, div_up(rows_, kernels_.tile_rows));
  const auto row_at = [&](int64_t block) { return std::min(rows, tiles * block / row_blocks * kernels_.tile_rows); };
  const int64_t blocks = row_blocks * column_blocks_;
  const bool by_columns = geometry_.columns > rows_;
  threads_.run(geometry_.groups * blocks, thread_count_, [&](int64_t task, int) {
    const int64_t block = task % blocks;
    const int64_t row_block = by_columns ? block % row_blocks : block / column_blocks_;
    const int64_t row = row_at(row_block);
    run_task(operands,
             {task / blocks, first_row + row, row, row_at(row_block + 1) - row,
              by_columns ? block / row_blocks : block % column_blocks_},
             multiply);
  });
}

void Gemm::locate_rows(int64_t first, int64_t count, int64_t* offsets) const {
  const Extents& shape = geometry_.row_shape;
  const int64_t stride = geometry_.row_strides.back();
  if (shape.size() == 1) {
    for (int64_t i = 0; i < count; ++i) offsets[i] = (first + i) * stride;
    return;
  }
  Extents index = unravel(first, shape);
  for (int64_t done = 0; done < count;) {
    const int64_t start = dot(index, geometry_.row_strides);
    const int64_t run = std::min(count - done, shape.back() - index.back());
    for (int64_t i = 0; i < run; ++i) offsets[done++] = start + i * stride;
    index.back() += run - 1;
    advance(index, shape);
  }
}

void Gemm::run_task(const Operands& operands, const Part& part, Multiply multiply) const {
  const Geometry& g = geometry_;
  const auto column_at = [&](int64_t block) {
    return std::min(g.columns, panels_ * block / column_blocks_ * kernels_.panel_width);
  };
  const int64_t first_column = column_blocks_ == 1 ? 0 : column_at(part.column_block);
  const int64_t last_column = column_blocks_ == 1 ? g.columns : column_at(part.column_block + 1);
  const int64_t corner = part.c_row * g.c_stride + part.group * g.columns;

  std::array<int64_t, kMaxBlockRows> row_offsets;
  Panel p{.row_offsets = row_offsets.data(), .rows = part.rows};
  locate_rows(part.first_row, p.rows, row_offsets.data());

  const float* packed = operands.packed + part.group * padded_columns_ * depth_;
  const auto panel_at = [&](int64_t column, int64_t depth) {
    return packed + column * depth_ + depth * std::min(kernels_.panel_width, padded_columns_ - column);
  };
  int64_t done = 0;
  for (const DepthBlock& block : depth_blocks_) {
    const bool is_last = &block == &depth_blocks_.back();
    const int64_t next = done + block.segments * block.depth;
    p.a = operands.a + part.group * g.a_group_stride + block.skipped;
    p.segment_offsets = &g.segments[block.first_segment];
    p.segments = block.segments;
    p.depth = block.depth;
    for (int64_t column = first_column; column < last_column; column += kernels_.panel_width) {
      p.weights = panel_at(column, done);
      p.columns = std::min(kernels_.panel_width, last_column - column);
      if (column + p.columns < last_column) {
        p.upcoming = panel_at(column + p.columns, done);
      } else {
        p.upcoming = is_last ? panel_at(last_column < g.columns ? last_column : 0, 0) : panel_at(first_column, next);
      }
      multiply(p, {corner + column, part.group * g.columns + column, done == 0, is_last});
    }
    done = next;
  }

  if (operands.activation == nullptr) return;
  const int64_t width = last_column - first_column;
  const int64_t runs = width == g.c_stride ? 1 : p.rows;
  for (int64_t run = 0; run < runs; ++run) {
    float* c = operands.c + corner + run * g.c_stride + first_column;
    kernels_.unary(*operands.activation, c, c, width * p.rows / runs);
  }
}

}  // namespace redpoll::cpu
