// Copying a small block of elements between any two layouts.
#pragma once

#include "base/arithmetic.hpp"

namespace redpoll {

/// One axis of a copy. The strides count elements, and may be zero or negative.
struct CopyAxis {
  int64_t extent = 1;
  int64_t source_stride = 0;
  int64_t target_stride = 0;
};

/// Elements have 1, 2, 4 or 8 bytes.
struct Tile {
  /// Whether the source runs down the columns and the target along the rows.
  bool is_transposed() const {
    return rows.source_stride == 1 && columns.source_stride > 1 && columns.target_stride == 1;
  }

  int64_t element_size;
  CopyAxis rows;
  CopyAxis columns;
};

/// A faster way to copy tiles. It returns false for those that it does not cover.
using FastCopy = bool (*)(const Tile& tile, const std::byte* source, std::byte* target);

/// The elements that it reads and those that it writes must not overlap.
void copy_tile(const Tile& tile, const void* source, void* target, FastCopy fast = nullptr);

}  // namespace redpoll
