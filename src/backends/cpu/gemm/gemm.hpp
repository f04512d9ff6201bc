// The driver: blocking and threading for every matrix product and dense convolution, C (M by N) = A (M by K) times B.
#pragma once

#include <vector>

#include "backends/cpu/gemm/epilogue.hpp"

namespace redpoll::cpu {

/// How many words Microkernels::pack writes.
inline int64_t packed_words(const Microkernels& ukernels, int64_t k, int64_t n) {
  return checked_mul(k, round_up(n, ukernels.lanes));
}

class Gemm {
 public:
  /// Each further block of K reloads the results, and each longer one pushes more rows out of the cache.
  static constexpr int64_t kMaxKC = 512;
  /// The most rows in a block, whose offsets are on the stack.
  static constexpr int64_t kMaxMC = 384;

  enum class SplitsK {
    kWhereFaster,
    kNever,   ///< For results that cannot be added to.
    kAlways,  ///< For a B that goes through a buffer of kMaxKC rows.
  };

  /// Offsets and strides are in words, as in Panel.
  struct Geometry {
    Extents row_shape;             ///< The rows of the left operand, as a loop nest.
    Extents row_strides;           ///< Where each starts.
    std::vector<int64_t> taps{0};  ///< Where each tap starts within a row. See Panel.
    int64_t tap_k = 0;
    int64_t n = 0;  ///< Of one group.
    int64_t c_stride = 0;

    /// Each group has its own packed matrix, reads `a` that much further on, and writes the next `n` columns.
    int64_t groups = 1;
    int64_t a_group_stride = 0;

    SplitsK splits_k = SplitsK::kWhereFaster;
    int64_t mr = 0;  ///< If it is not that of the Microkernels.
    /// The caller rewrites each block of rows before it multiplies. Blocks are then long, and a thread keeps to one.
    bool prepares_rows = false;
    int64_t min_panels = 1;  ///< Of a task, if there are so many.
  };

  struct Operands {
    const void* a;
    const void* b;  ///< Packed words. Null if the caller finds each panel itself.
    float* c;
    FloatEpilogue epilogue;
    bool are_bfloats = false;  ///< The words of `a` and `b`.
    /// Takes the panels from the last. Every other of many runs then finds the first weights in the cache.
    bool is_backwards = false;
    const int64_t* taps = nullptr;  ///< If they are not those of the geometry.
  };

  /// Where one panel's part of the result lies.
  struct Place {
    int64_t offset;       ///< In c.
    int64_t column;       ///< Counted over all groups.
    int64_t k;            ///< Where this block of K starts.
    bool is_last;         ///< Of those blocks.
    int64_t next_column;  ///< This and the next are of the panel that the thread is likely to take after this one.
    int64_t next_k;
    int thread;
    /// For rows that are prepared. A thread keeps them in one of `slots()`, for the panels of this task or more.
    int64_t slot;
    bool are_rows_new;
    int64_t columns_done;  ///< Those of this task that lie before this panel, and the others.
    int64_t columns_left;
  };
  using Multiply = FunctionRef<void(const Panel&, const Place&)>;

  /// There must be at least one row and one column.
  Gemm(const Microkernels& ukernels, Geometry geometry, const Threads& threads);

  void run(const Operands& operands) const { run(operands, 0, m_); }

  /// Some of the rows, the first of which is then row 0 of c and of the residual.
  void run(const Operands& operands, int64_t first_row, int64_t rows) const;

  /// For other microkernels. Of c and the epilogue, only the later steps are used.
  void run(const Operands& operands, int64_t first_row, int64_t rows, Multiply multiply) const;

  TileEpilogue tile_epilogue(const Operands& operands, const Place& place) const {
    return operands.epilogue.tile(operands.c + place.offset, geometry_.c_stride, place.offset, place.column,
                                  place.k == 0, place.is_last);
  }

  int64_t rows() const { return m_; }

  int64_t slots() const { return column_blocks_ > 1 ? std::ssize(k_blocks_) : 1; }
  /// The most rows in a block, and the longest block of K.
  int64_t mc() const { return div_up(div_up(m_, geometry_.mr), row_blocks_) * geometry_.mr; }
  int64_t kc() const { return kc_; }
  int threads() const { return thread_count_; }
  /// How many threads prepare the same rows, and how many panels each then multiplies them by.
  int64_t sharers() const { return std::min(column_blocks_, div_up(thread_count_, row_blocks_ * geometry_.groups)); }
  int64_t thread_panels() const { return div_up(panels_, sharers()); }
  /// A rough cost on one thread.
  double cycles() const { return cycles_; }

 private:
  // Whole taps, or part of one.
  struct KBlock {
    int64_t first_tap;
    int64_t taps;
    int64_t skipped;
    int64_t k;
  };

  struct Part {
    int64_t group;
    int64_t first_row;
    int64_t c_row;
    int64_t rows;
    int64_t column_block;
    int thread;
    bool are_rows_new = true;
  };

  void split_k();
  void split_work();
  void run_task(const Operands& operands, const Part& part, Multiply multiply) const;
  void locate_rows(int64_t first, int64_t count, int64_t* offsets) const;

  const Microkernels& ukernels_;
  Geometry geometry_;
  Threads threads_;
  int64_t m_;
  int64_t k_;
  int64_t panels_;
  int64_t padded_n_;
  double cycles_;
  int thread_count_;
  std::vector<KBlock> k_blocks_;
  int64_t kc_ = 0;
  int64_t row_blocks_ = 1;  // When all rows are run.
  int64_t column_blocks_ = 1;
  int64_t panels_at_once_ = 1;    // Each task starts at a multiple of this.
  bool streams_weights_ = false;  // They are too large to stay in the second-level cache.
};

}  // namespace redpoll::cpu
