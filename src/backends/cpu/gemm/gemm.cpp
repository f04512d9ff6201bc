// A task is a block of rows times a run of panels. It goes through K in blocks, and within one takes a panel
// at a time over all its rows: the panel is then read from the nearest cache and the rows from the next.
#include "backends/cpu/gemm/gemm.hpp"

#include <algorithm>
#include <array>

namespace redpoll::cpu {
namespace {

// While the weights stay in the cache, short blocks keep a row's results close together in time.
constexpr int64_t kShortMC = 96;

// More tasks than threads, so that a delayed thread holds up little.
constexpr int64_t kTasksPerThread = 4;

// A run cannot be stopped within the product of some rows and one panel. These bound its K, and its rows times K.
constexpr int64_t kMaxWholeK = 1 << 15;
constexpr int64_t kMaxRowWords = kMaxUncountedCycles;

}  // namespace

Gemm::Gemm(const Microkernels& ukernels, Geometry geometry, const Threads& threads)
    : ukernels_(ukernels),
      geometry_(std::move(geometry)),
      threads_(threads),
      m_(geometry_.row_shape.product()),
      k_(std::ssize(geometry_.taps) * geometry_.tap_k),
      panels_(div_up(geometry_.n, ukernels.nr)),
      padded_n_(round_up(geometry_.n, ukernels.lanes)),
      // Two vector multiply-adds a cycle, and with few rows the time goes to reading the weights.
      cycles_(static_cast<double>(m_ + 4) * static_cast<double>(k_ + 4) *
              static_cast<double>(geometry_.groups * div_up(geometry_.n, ukernels.lanes)) / 2),
      thread_count_(threads.worthwhile(cycles_)) {
  if (geometry_.mr == 0) geometry_.mr = ukernels.mr;
  if (const int64_t width = kGemvVectors * ukernels.lanes;
      m_ == 1 && geometry_.n >= thread_count_ * kTasksPerThread * width)
    panels_at_once_ = width / ukernels.nr;
  const LoopNest rows(geometry_.row_shape, std::array{geometry_.row_strides});
  geometry_.row_shape = rows.shape;
  geometry_.row_strides = rows.strides[0];
  split_k();
  for (const KBlock& block : k_blocks_) kc_ = std::max(kc_, block.taps * block.k);
  split_work();
}

void Gemm::split_k() {
  const int64_t taps = std::ssize(geometry_.taps);
  const int64_t length = geometry_.tap_k;
  // A single tile of rows meets each weight once, and does best to read them straight through.
  const bool keeps_whole =
      geometry_.splits_k == SplitsK::kNever || (geometry_.splits_k == SplitsK::kWhereFaster && m_ <= geometry_.mr);
  const int64_t whole = geometry_.splits_k == SplitsK::kNever ? k_ : std::min(k_, kMaxWholeK);
  const int64_t limit = keeps_whole ? std::max(whole, kMaxKC) : kMaxKC;
  if (length <= limit) {
    const int64_t blocks = div_up(taps, limit / std::max<int64_t>(length, 1));
    for (int64_t i = 0; i < blocks; ++i) {
      const int64_t first = taps * i / blocks;
      k_blocks_.push_back({first, taps * (i + 1) / blocks - first, 0, length});
    }
    return;
  }
  const int64_t piece = round_up(div_up(length, div_up(length, limit)), 16);
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t done = 0; done < length; done += piece) {
      k_blocks_.push_back({tap, 1, done, std::min(piece, length - done)});
    }
  }
}

void Gemm::split_work() {
  const int64_t budget = l2_cache_bytes() / 2 / kFloatBytes;
  streams_weights_ = packed_words(ukernels_, k_, geometry_.n) > budget / 2;
  const int64_t kc = std::clamp<int64_t>(kc_, 1, kMaxKC);
  const int64_t longest = streams_weights_ ? kMaxMC : (geometry_.prepares_rows ? 2 * kShortMC : kShortMC);
  const int64_t block_rows = std::clamp(budget / kc, kShortMC, longest);
  const int64_t tiles = div_up(m_, geometry_.mr);
  row_blocks_ = div_up(tiles, block_rows / geometry_.mr);
  // Rows that nearly fit one block are not worth a second pass over the weights.
  if (geometry_.prepares_rows && tiles * geometry_.mr <= std::min(kMaxMC, 2 * block_rows)) row_blocks_ = 1;
  const int64_t most_tiles = std::max<int64_t>(kMaxRowWords / std::max<int64_t>(kc_, 1) / geometry_.mr, 1);
  row_blocks_ = std::max(row_blocks_, div_up(tiles, most_tiles));
  if (thread_count_ == 1) return;

  // Threads divide the larger operand, so that each reads only its share of it.
  const int64_t wanted = div_up(thread_count_ * kTasksPerThread, geometry_.groups);
  const int64_t runs = std::max<int64_t>(div_up(panels_, panels_at_once_) / geometry_.min_panels, 1);
  const int64_t least = geometry_.prepares_rows ? thread_count_ : wanted;
  // Rows that are prepared are better not shared, if there are enough of them.
  if (geometry_.n > m_ && !(geometry_.prepares_rows && m_ >= thread_count_ * kShortMC)) {
    column_blocks_ = std::min(runs, wanted);
    if (column_blocks_ > thread_count_ && geometry_.prepares_rows) column_blocks_ -= column_blocks_ % thread_count_;
    row_blocks_ = std::clamp(geometry_.prepares_rows ? div_up(least, column_blocks_) : least / column_blocks_,
                             row_blocks_, tiles);
  } else {
    row_blocks_ = std::min(tiles, round_up(std::max(row_blocks_, streams_weights_ ? 1 : least), thread_count_));
    column_blocks_ = std::min(runs, div_up(wanted, row_blocks_));
  }
}

void Gemm::run(const Operands& operands, int64_t first_row, int64_t rows) const {
  const auto multiply = operands.are_bfloats ? ukernels_.gemm_bf16 : ukernels_.gemm_f32;
  const int64_t width = kGemvVectors * ukernels_.lanes;
  run(operands, first_row, rows, [&](const Panel& panel, const Place& place) {
    // The panels of a whole group are all done in the turn of its first. The width is a power of two.
    const int64_t skipped = place.columns_done & (width - 1);
    if (panel.m > 1 || operands.are_bfloats || skipped + place.columns_left < width)
      return multiply(panel, tile_epilogue(operands, place));
    if (skipped == 0) ukernels_.gemv_f32(panel, k_ * ukernels_.nr, tile_epilogue(operands, place));
  });
}

void Gemm::run(const Operands& operands, int64_t first_row, int64_t rows, Multiply multiply) const {
  if (geometry_.groups * row_blocks_ * column_blocks_ == 1)
    return run_task(operands, {0, first_row, 0, rows, 0, 0}, multiply);
  const int64_t tiles = div_up(rows, geometry_.mr);
  const int64_t row_blocks = div_up(row_blocks_ * tiles, div_up(m_, geometry_.mr));
  const auto row_at = [&](int64_t block) { return std::min(rows, tiles * block / row_blocks * geometry_.mr); };
  const int64_t blocks = row_blocks * column_blocks_;
  const bool by_columns = geometry_.n > m_ && !geometry_.prepares_rows;
  std::array<int64_t, 64> held{};  // The rows that each of the first threads took last, counted from 1.
  threads_.run(geometry_.groups * blocks, thread_count_, [&](int64_t task, int thread) {
    const int64_t block = task % blocks;
    const int64_t row_block = by_columns ? block % row_blocks : block / column_blocks_;
    const int64_t row = row_at(row_block);
    const int64_t number = task / column_blocks_ + 1;
    const bool are_new =
        !geometry_.prepares_rows || thread >= std::ssize(held) || std::exchange(held[thread], number) != number;
    run_task(operands,
             {task / blocks, first_row + row, row, row_at(row_block + 1) - row,
              by_columns ? block / row_blocks : block % column_blocks_, thread, are_new},
             multiply);
  });
}

void Gemm::locate_rows(int64_t first, int64_t count, int64_t* offsets) const {
  const Extents& shape = geometry_.row_shape;
  const int64_t stride = geometry_.row_strides.back();
  if (shape.size() == 1) {
    ukernels_.count_from(first * stride, stride, count, offsets);
    return;
  }
  Extents index = unravel(first, shape);
  for (int64_t done = 0; done < count;) {
    const int64_t start = dot(index, geometry_.row_strides);
    const int64_t run = std::min(count - done, shape.back() - index.back());
    ukernels_.count_from(start, stride, run, offsets + std::exchange(done, done + run));
    index.back() += run - 1;
    advance(index, shape);
  }
}

void Gemm::run_task(const Operands& operands, const Part& part, Multiply multiply) const {
  const Geometry& g = geometry_;
  const auto column_at = [&](int64_t block) {
    return std::min(g.n, div_up(panels_, panels_at_once_) * block / column_blocks_ * panels_at_once_ * ukernels_.nr);
  };
  const int64_t first_column = column_blocks_ == 1 ? 0 : column_at(part.column_block);
  const int64_t last_column = column_blocks_ == 1 ? g.n : column_at(part.column_block + 1);
  const int64_t corner = part.c_row * g.c_stride + part.group * g.n;

  std::array<int64_t, kMaxMC> row_offsets;
  Panel p{.row_offsets = row_offsets.data(), .m = part.rows};
  locate_rows(part.first_row, p.m, row_offsets.data());

  const auto panel_at = [&](int64_t column, int64_t k) {
    return static_cast<const Word*>(operands.b) + (part.group * padded_n_ + column) * k_ +
           k * std::min(ukernels_.nr, padded_n_ - column);
  };
  WorkBatch work;
  int64_t done = 0;
  for (const KBlock& block : k_blocks_) {
    const bool is_last = &block == &k_blocks_.back();
    const int64_t next = done + block.taps * block.k;
    p.a = static_cast<const Word*>(operands.a) + part.group * g.a_group_stride + block.skipped;
    p.tap_offsets = (operands.taps != nullptr ? operands.taps : g.taps.data()) + block.first_tap;
    p.taps = block.taps;
    p.k = block.k;
    const int64_t step = operands.is_backwards ? -ukernels_.nr : ukernels_.nr;
    const int64_t start = operands.is_backwards ? round_up(last_column, ukernels_.nr) + step : first_column;
    for (int64_t column = start; column >= first_column && column < last_column; column += step) {
      p.n = std::min(ukernels_.nr, last_column - column);
      Place place{corner + column,
                  part.group * g.n + column,
                  done,
                  is_last,
                  column + step,
                  done,
                  part.thread,
                  column_blocks_ > 1 ? &block - k_blocks_.data() : 0,
                  part.are_rows_new && column == start,
                  column - first_column,
                  last_column - column};
      if (place.next_column >= last_column || place.next_column < first_column) {
        place.next_column = !is_last ? start : (last_column < g.n && !operands.is_backwards ? last_column : 0);
        place.next_k = is_last ? 0 : next;
      }
      if (operands.b != nullptr) {
        p.weights = panel_at(column, done);
        p.upcoming = panel_at(place.next_column, place.next_k);
      }
      multiply(p, place);
      work.count((p.m + 4) * (next - done + 4));
    }
    done = next;
  }

  if (!operands.epilogue.later) return;
  const int64_t offset = corner + first_column;
  operands.epilogue.later(ukernels_, {operands.c + offset, g.c_stride, p.m, last_column - first_column, offset,
                                      part.group * g.n + first_column});
}

}  // namespace redpoll::cpu
