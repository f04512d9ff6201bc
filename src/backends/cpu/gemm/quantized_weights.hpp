#pragma once

#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"

namespace redpoll::cpu {

/// Which of Microkernels::gemm_s16, gemm_u8s8 and gemm_u8s8_clipped multiplies. See ClippedRows for the last.
enum class QuantizedMethod { kS16, kU8S8, kClipped, kClippedCentered };

/// Whether the weights less their zero points are all within int8.
bool fits_int8(const Value* weights, const Value* zeros);

/// `inputs` are those of a QuantizedGemm, whose left operand has type `dtype`.
QuantizedMethod choose_method(const QuantizedGemm& op, std::span<Value* const> inputs, DType dtype,
                              const Microkernels& ukernels);

/// The right operand of an integer product, and how it is packed into words.
struct QuantizedWeights {
  static QuantizedWeights of(const QuantizedGemm& op, const Extents& shape, QuantizedMethod method);

  /// Otherwise pairs of int16.
  bool uses_bytes() const { return method != QuantizedMethod::kS16; }

  /// A word never spans two taps, so each tap's channels are padded.
  int64_t channels_per_word() const { return uses_bytes() ? 4 : 2; }
  int64_t words_per_tap() const { return div_up(channels, channels_per_word()); }
  bool fills_words() const { return channels % channels_per_word() == 0; }
  int64_t k_words() const { return taps * words_per_tap(); }

  /// In words: the panels of each group, then for bytes the sum of each column.
  int64_t panels_size(const Microkernels& ukernels) const;
  int64_t packed_size(const Microkernels& ukernels) const {
    return panels_size(ukernels) + scratch_words(groups * columns);
  }
  int64_t scratch_size(const Microkernels& ukernels) const {
    return scratch_words((k_stride == 1 ? 1 : 2) * ukernels.nr * k_words());
  }

  /// Packs the matrix that starts at element `first` of `stored`, less its zero points. Each thread needs scratch.
  void pack(const Microkernels& ukernels, const TensorRef& stored, int64_t first, const TensorRef& zeros, Word* packed,
            Word* scratch, const Threads& threads = Threads(1)) const;

  /// The same of constants, into a new block.
  std::shared_ptr<const Word> pack(const Context& context, const Value* stored, const Value* zeros) const;

  int64_t groups;
  int64_t columns;  ///< Of one group.
  int64_t taps;
  int64_t channels;
  int64_t n_stride;
  int64_t k_stride;
  QuantizedMethod method;
};

}  // namespace redpoll::cpu
