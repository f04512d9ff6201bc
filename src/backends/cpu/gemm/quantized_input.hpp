#pragma once

#include "backends/cpu/conv/padded_image.hpp"
#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/gemm/quantized_weights.hpp"
#include "backends/cpu/gemm/requantizer.hpp"

namespace redpoll::cpu {

/// The left operand of an integer product, and how it becomes the words that go with the weights.
class QuantizedInput {
 public:
  QuantizedInput(const Microkernels& ukernels, const QuantizedWeights& weights, DType dtype)
      : ukernels_(ukernels), weights_(weights), dtype_(dtype) {}

  const QuantizedWeights& weights() const { return weights_; }
  int64_t words_per_pixel() const { return weights_.groups * weights_.words_per_tap(); }
  /// Whether pixels are read where they lie. Clipping flips the signs itself.
  bool is_words() const { return weights_.uses_bytes() && (clips() || !flips()) && weights_.fills_words(); }

  /// The shape in words of a convolution's input.
  PaddedImage image_of(const Window& window, Extents shape, DimValues& dims) const;

  /// The words of the whole image, in `scratch` unless they can be read in place.
  const Word* read(const PaddedImage& image, const void* x, int zero, Word* scratch, const Threads& threads) const;
  int64_t scratch_size(const PaddedImage& image) const;

  /// The same of some pixels.
  const Word* read(const void* x, int64_t pixels, int zero, Word* scratch) const;

  /// The driver for rows of these words, and the scratch memory that `multiply` needs on each of its threads.
  Gemm gemm(Gemm::Geometry geometry, const Threads& threads) const;
  int64_t words_per_thread(const Gemm& gemm) const;

  /// Bytes are multiplied with their zero point still in them, and this takes it out of the sums.
  void correct(Requantizer& requantizer, int zero, const Word* packed) const;

  void multiply(const Gemm& gemm, const Panel& panel, const Gemm::Place& place, const Requantization& requantization,
                int zero, Word* scratch) const;

 private:
  bool centers() const { return weights_.method == QuantizedMethod::kClippedCentered; }
  bool clips() const { return centers() || weights_.method == QuantizedMethod::kClipped; }
  bool flips() const { return dtype_ != ukernels_.quad_type; }
  int quad_zero(int zero) const { return zero_as(ukernels_.quad_type, dtype_, zero); }
  std::uint8_t center_for(int zero) const;
  void convert(const void* x, int64_t pixels, int zero, Word* words) const;

  const Microkernels& ukernels_;
  QuantizedWeights weights_;
  DType dtype_;
};

}  // namespace redpoll::cpu
