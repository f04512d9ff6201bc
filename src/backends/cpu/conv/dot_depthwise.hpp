#pragma once

#include "backends/cpu/conv/sliding.hpp"
#include "backends/cpu/gemm/requantizer.hpp"

namespace redpoll::cpu {

/// A depthwise convolution from bytes to bytes, on processors that have a dot product of them. It takes the pieces of
/// Sliding::in_words.
class DotDepthwise {
 public:
  /// `inputs` are those of `op`, whose result must be bytes.
  static bool suits(const QuantizedGemm& op, std::span<Value* const> inputs, const Microkernels& ukernels);

  DotDepthwise(const QuantizedGemm& op, std::span<Value* const> inputs, const Context& context);

  /// The scratch memory that each thread needs.
  int64_t words_per_thread() const;

  /// Bytes are multiplied with their zero point still in them, and this takes it out of the sums.
  void correct(Requantizer& requantizer, int zero) const;

  /// The results go to the piece's output.
  void operator()(const Sliding::Piece& piece, int zero, const Requantizer& requantizer, Word* scratch) const;

 private:
  int64_t pixels_at_once() const;

  const Microkernels& ukernels_;
  DType dtype_;
  int64_t channels_;
  int64_t rows_;
  WindowRow along_;  // Only the taps, the stride and the dilation.
  std::shared_ptr<Word> weights_;
  std::shared_ptr<std::int32_t> sums_;  // Of each filter.
};

}  // namespace redpoll::cpu
