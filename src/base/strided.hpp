// Walking several arrays in step, and the strided copy in which all data movement ends.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "base/extents.hpp"
#include "base/tile_copy.hpp"

namespace redpoll {

/// A loop nest over one shape, with a stride per axis for each operand. Axes of extent 1 are dropped, and neighbours
/// that every operand walks evenly are merged, so the innermost rows are as long as can be.
struct LoopNest {
  static constexpr int kMaxOperands = 8;

  /// The nest has at least `min_rank` axes, padded in front.
  LoopNest(const Extents& full_shape, std::span<const Extents> full_strides, int min_rank = 1);

  int rank() const { return shape.size(); }

  /// Calls `body(index)` with the coordinates on the outer axes of each innermost row. The shape must not be empty.
  template <class Body>
  void for_each_row(const Body& body) const {
    const Extents outer = shape.sub(0, rank() - 1);
    Extents index = Extents::filled(outer.size(), 0);
    do {
      body(index);
    } while (advance(index, outer));
  }

  Extents shape;
  std::array<Extents, kMaxOperands> strides;
};

/// Where the elements of an array lie in a buffer. The units are elements, and strides may be zero or negative.
struct Layout {
  Extents strides;
  int64_t offset = 0;
};

/// A copy between two layouts of one shape, planned once and divisible into parts that can run in any order.
class StridedCopy {
 public:
  StridedCopy(const Extents& shape, const Layout& source, const Layout& target, int64_t element_size,
              FastCopy fast = nullptr);

  int64_t parts() const { return parts_; }
  int64_t bytes_per_part() const { return part_layers_ * part_rows_ * part_columns_ * whole_.element_size; }

  void run(const void* source, void* target, int64_t first_part, int64_t last_part) const;
  void run(const void* source, void* target) const { run(source, target, 0, parts_); }

 private:
  void transpose_layers(const Tile& tile, int64_t layers, const std::byte* source, std::byte* target) const;

  Tile whole_;
  int64_t source_offset_;
  int64_t target_offset_;
  FastCopy fast_;
  CopyAxis layers_;  // A part is one tile, or small ones that follow one another along this axis.
  bool joins_layers_ = false;
  int64_t part_layers_ = 0;
  int64_t part_rows_ = 0;
  int64_t part_columns_ = 0;
  Extents grid_;  // The other axes, then the parts along the layers, the rows and the columns.
  Extents source_steps_;
  Extents target_steps_;
  int64_t parts_ = 0;
};

}  // namespace redpoll
