#pragma once

#include "backends/cpu/context.hpp"

namespace redpoll::cpu {

/// The right operand of an integer product, and how it is packed into words.
struct IntegerWeights {
  /// A word never spans two taps, so each tap's channels are padded.
  int64_t words_per_tap() const { return div_up(channels, uses_quads ? 4 : 2); }
  int64_t depth() const { return taps * words_per_tap(); }

  /// In words: the panels of each group, then the sum of each column.
  int64_t panels_size(const Kernels& kernels) const;
  int64_t packed_size(const Kernels& kernels) const { return panels_size(kernels) + scratch_floats(groups * columns); }
  int64_t scratch_size(const Kernels& kernels) const { return scratch_floats(kernels.panel_width * depth()); }

  /// Packs the matrix that starts at element `first` of `stored`, less its zero points.
  void pack(const Kernels& kernels, const TensorRef& stored, int64_t first, const TensorRef& zeros, float* packed,
            float* scratch) const;

  int64_t groups;
  int64_t columns;  ///< Of one group.
  int64_t taps;
  int64_t channels;
  int64_t column_stride;
  int64_t depth_stride;
  bool uses_quads;  ///< Otherwise pairs of int16.
};

/// Whether the weights less their zero points are all within int8.
bool fits_quads(const Value* weights, const Value* zeros);

}  // namespace redpoll::cpu
