#pragma once

#include <vector>

#include "ir/dim.hpp"

namespace redpoll {

/// The values of a table's Dims in one run. An expression is computed when it is first asked for, and remembered
/// until a symbol changes.
class DimValues {
 public:
  /// Evaluates constants alone.
  DimValues() = default;
  explicit DimValues(const DimTable& table) : entries_(table.size()) {}

  /// Returns whether the symbol had another value before.
  bool bind(const Dim& symbol, int64_t value);

  /// Throws LimitError on overflow and InputError on division by zero.
  int64_t operator()(const Dim& dim) { return dim.is_constant() ? dim.constant() : read(dim); }
  Extents operator()(const Shape& shape);

  /// From now on, appends to `reads` each Dim that is asked for and is not a constant. Null ends that.
  void record_into(std::vector<Dim>* reads) { reads_ = reads; }

 private:
  struct Entry {
    int64_t value = 0;
    uint64_t epoch = 0;
  };

  int64_t read(const Dim& dim);
  int64_t value_of(const Dim& dim);
  int64_t compute(const DimExpr& expr);

  std::vector<Entry> entries_;
  uint64_t epoch_ = 1;
  std::vector<Dim>* reads_ = nullptr;
};

}  // namespace redpoll
