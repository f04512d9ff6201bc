#pragma once

#include "backends/cpu/fusion/fused_ops.hpp"

namespace redpoll::cpu {

/// Null if no format holds such weights. Every instruction set has the same formats.
const WeightFormat* find_format(const Microkernels& ukernels, const Decompress& form, int64_t row_length);

/// A constant K by N matrix in the panels of its weight format. All the nodes that read it share one copy, which
/// for a stored format is the constant itself.
class PackedMatrix {
 public:
  /// `inputs` are the node's, in which the matrix's own follow the first. It must have a format.
  PackedMatrix(const StoredMatrix& matrix, std::span<Value* const> inputs, const Context& context,
               PackedWeights& shared);

  const WeightFormat& format() const { return *format_; }
  const PanelLayout& layout() const { return panels_->layout; }
  int64_t n() const { return n_; }

  /// The panel that starts at `column`.
  const std::byte* panel(int64_t column) const {
    const Panels& all = *panels_;
    if (column >= all.first_copied) return all.bytes.get() + (column - all.first_copied) * all.column_bytes;
    return all.first + column * all.column_bytes;
  }

  /// The same within one of several matrices that lie side by side.
  const std::byte* panel(int64_t part, int64_t column) const { return panel(part * panels_->part_stride + column); }

  int64_t column_bytes() const { return panels_->column_bytes; }

  /// The microkernel for int8 activations.
  WeightFormat::Multiply gemm_s8() const { return format_->gemm_s8[static_cast<size_t>(ukernels_.byte_dot)]; }

  /// Whether the node's input holds a part of the matrix, and is needed no more.
  bool holds(size_t input) const { return input >= 1 && input <= input_count_; }

  /// Writes the K weights of one column.
  void read_column(int64_t column, float* weights) const;

 private:
  struct Panels {
    PanelLayout layout;
    int64_t column_bytes;
    std::shared_ptr<std::byte> bytes;
    Tensor stored;
    const std::byte* first = nullptr;
    int64_t first_copied = kInt64Max;  // Of a stored format, the columns from here on are in `bytes`.
    int64_t part_stride = 0;           // In columns. A packed part starts a panel of its own.
  };

  std::shared_ptr<const Panels> pack(const StoredMatrix& matrix, std::span<Value* const> stored,
                                     const Context& context) const;
  std::shared_ptr<const Panels> borrow(const StoredMatrix& matrix, const Tensor& stored, const Context& context) const;

  const Microkernels& ukernels_;
  const WeightFormat* format_;
  int64_t n_;
  size_t input_count_;
  std::shared_ptr<const Panels> panels_;
};

}  // namespace redpoll::cpu
