// What gathering, scattering and nearest-neighbour resizing share.
#pragma once

#include <vector>

#include "ops/core/gather.hpp"

namespace redpoll::cpu {

/// The blocks of a tensor that its indices pick, in the order of the gathered tensor. That is [outer, count, block],
/// and each of the outer slices has the same offsets.
class Picks {
 public:
  /// So many offsets are worked out at a time.
  static constexpr int64_t kChunk = 512;

  /// Picks whose blocks follow one another in the data, in elements.
  struct Run {
    int64_t source;
    int64_t target;  ///< In the gathered slice.
    int64_t length;
  };

  Picks(const Addressing& addressing, const Extents& data, const Extents& indices);

  /// The first element of each block, for int32 or int64 indices. Throws InputError for one that is out of range.
  void locate(const TensorRef& indices, int64_t first, int64_t picks, int64_t* offsets) const;
  /// Empty unless the runs are long enough to be worth it.
  std::vector<Run> find_runs(const TensorRef& indices) const;

  int64_t outer = 1;
  int64_t outer_stride = 0;  ///< In the data.
  int64_t count;
  int64_t block = 1;

 private:
  template <class Index>
  void locate(const TensorRef& indices, int64_t first, int64_t picks, int64_t* offsets) const;

  Addressing addressing_;
  Extents data_;
  Extents strides_;
};

/// Puts blocks of `block` elements of `size` bytes side by side.
void gather_blocks(const std::byte* source, std::span<const int64_t> offsets, int64_t size, int64_t block,
                   std::byte* target);

}  // namespace redpoll::cpu
