// Blocking and threading for every matrix product and dense convolution.
#pragma once

#include <vector>

#include "backends/cpu/context.hpp"

namespace redpoll::cpu {

/// How many floats Microkernels::pack writes.
inline int64_t packed_floats(const Microkernels& ukernels, int64_t depth, int64_t columns) {
  return checked_mul(depth, round_up(columns, ukernels.lanes));
}

class Gemm {
 public:
  /// Offsets and strides are in words, as in Panel.
  struct Geometry {
    Extents row_shape;             ///< The rows of the left operand, as a loop nest.
    Extents row_strides;           ///< Where each starts.
    std::vector<int64_t> taps{0};  ///< Where each tap starts within a row. See Panel.
    int64_t tap_k = 0;
    int64_t n = 0;  ///< Of one group.
    int64_t c_stride = 0;

    /// Each group has its own packed matrix, reads `a` that much further on, and writes the next `columns`.
    int64_t groups = 1;
    int64_t a_group_stride = 0;

    bool keeps_k_whole = false;  ///< For results that cannot be added to.
  };

  struct Operands {
    const float* a;
    const float* packed;
    float* c;
    const float* bias = nullptr;
    const float* residual = nullptr;
    Bounds bounds;
    const UnaryFunction* activation = nullptr;
    const float* slopes = nullptr;
    bool are_bfloats = false;  ///< The words of `a` and `packed`.
  };

  /// Where one panel's part of the result lies.
  struct Place {
    int64_t offset;  ///< In c.
    int64_t column;  ///< Counted over all groups.
    bool is_first;   ///< Of the blocks of the depth.
    bool is_last;
  };
  using Multiply = FunctionRef<void(const Panel&, const Place&)>;

  /// There must be at least one row and one column.
  Gemm(const Microkernels& ukernels, Geometry geometry, const Threads& threads);

  void run(const Operands& operands) const { run(operands, 0, m_); }

  /// Some of the rows, the first of which is then row 0 of c and of the residual.
  void run(const Operands& operands, int64_t first_row, int64_t rows) const;

  /// For other kinds of words. Of the operands, c is needed only with an activation.
  void run(const Operands& operands, int64_t first_row, int64_t rows, Multiply multiply) const;

  int64_t rows() const { return m_; }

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
  int64_t row_blocks_ = 1;  // When all rows are run.
  int64_t column_blocks_ = 1;
  bool streams_weights_ = false;  // They are too large to stay in the second-level cache.
};

}  // namespace redpoll::cpu
