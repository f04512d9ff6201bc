#include "backends/cpu/gemm/quantized_input.hpp"

#include <cstring>

namespace redpoll::cpu {
namespace {

// Moves `runs` runs of `size` bytes apart, in place, until each takes `padded`. What then lies in the padding does not
// matter, since the weights for it are zeros. So a run of known size moves in one piece.
template <class Size>
void spread(void* data, int64_t runs, int64_t size, Size padded) {
  auto* const bytes = static_cast<std::byte*>(data);
  std::memset(bytes + runs * size, 0, runs > 0 ? padded - size : 0);
  for (int64_t run = runs - 1; run > 0; --run) std::memmove(bytes + run * padded, bytes + run * size, padded);
}

}  // namespace

PaddedImage QuantizedInput::image_of(const Window& window, Extents shape, DimValues& dims) const {
  shape.back() = words_per_pixel();
  return {shape, dims(window.pad_begin), dims(window.pad_end)};
}

int64_t QuantizedInput::scratch_size(const PaddedImage& image) const {
  if (is_words() && !image.has_border()) return 0;
  return excess(image) * (weights_.method == QuantizedMethod::kU8S8Clipped ? 2 : 1);
}

const Word* QuantizedInput::read(const PaddedImage& image, const void* x, int zero, Word* scratch,
                                 const Threads& threads) const {
  if (is_words() && !image.has_border()) return static_cast<const Word*>(x);
  const int64_t plane = excess(image);
  if (weights_.method == QuantizedMethod::kU8S8Clipped && image.has_border())
    image.fill(scratch + plane, threads, 0, [](int64_t, int64_t, Word*) {});
  const int64_t pixel_bytes = weights_.groups * weights_.channels * static_cast<int64_t>(size_of(dtype_));
  image.fill(scratch, threads, weights_.uses_bytes() ? quad_zero(zero) : 0,
             [&](int64_t pixel, int64_t count, Word* target) {
               convert(static_cast<const std::byte*>(x) + pixel * pixel_bytes, count, zero, target, plane);
             });
  return scratch;
}

const Word* QuantizedInput::read(const void* x, int64_t pixels, int zero, Word* scratch, int64_t excess) const {
  if (is_words()) return static_cast<const Word*>(x);
  convert(x, pixels, zero, scratch, excess);
  return scratch;
}

void QuantizedInput::correct(Requantizer& requantizer, int zero, const Word* packed) const {
  if (weights_.uses_bytes())
    requantizer.subtract(quad_zero(zero),
                         reinterpret_cast<const std::int32_t*>(packed + weights_.panels_size(ukernels_)));
}

void QuantizedInput::multiply(Panel panel, int64_t excess, const Requantization& requantization) const {
  panel.excess = excess;
  if (!weights_.uses_bytes()) return ukernels_.gemm_s16(panel, requantization);
  (weights_.method == QuantizedMethod::kU8S8Clipped ? ukernels_.gemm_u8s8_clipped : ukernels_.gemm_u8s8)(
      panel, requantization);
}

int QuantizedInput::quad_zero(int zero) const {
  return zero + (!flips() ? 0 : (ukernels_.quad_type == DType::kUInt8 ? 128 : -128));
}

void QuantizedInput::convert(const void* x, int64_t pixels, int zero, Word* words, int64_t excess) const {
  const int64_t runs = pixels * weights_.groups;
  const int64_t count = runs * weights_.channels;
  if (weights_.method == QuantizedMethod::kU8S8Clipped) {
    ukernels_.clip_bytes(x, flips() ? 0x80 : 0, words, words + excess, count);
  } else if (weights_.method == QuantizedMethod::kS16) {
    ukernels_.center_to_pairs(dtype_, x, zero, reinterpret_cast<std::int16_t*>(words), count);
  } else if (flips()) {
    ukernels_.flip_signs(x, words, count);
  } else if (count > 0) {
    std::memcpy(words, x, count);
  }
  if (weights_.fills_words()) return;
  // The three channels of a picture take one word or two.
  const int64_t size = weights_.channels * (weights_.uses_bytes() ? 1 : 2);
  const int64_t padded = weights_.words_per_tap() * kWordBytes;
  if (padded == 4) return spread(words, runs, size, std::integral_constant<int64_t, 4>());
  if (padded == 8) return spread(words, runs, size, std::integral_constant<int64_t, 8>());
  spread(words, runs, size, padded);
}

}  // namespace redpoll::cpu
