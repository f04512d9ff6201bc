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

// Beyond this share of its words as excess, a block of rows is faster in int16. On Zen 3 each word saves 0.75 cycles
// for a panel, and one that is excess costs 2.2, after 10 to list it.
double most_excess(int64_t panels) { return 0.75 / (2.2 + 10 / static_cast<double>(panels)); }

// One thread's block of clipped or widened rows. The microkernels read and write up to two vectors beyond each array.
struct RewrittenRows {
  RewrittenRows(const Gemm& gemm, const Microkernels& ukernels, Word* scratch)
      : m(gemm.mc()), k(gemm.kc()), start(scratch), panel_words(2 * k * ukernels.nr) {}

  int64_t header_words() const { return scratch_words(1 + m / kClippedMR * int64_t{sizeof(ClippedTile)} / kWordBytes); }
  // The excess of the last tile can pass the limit, and each entry takes two words.
  int64_t row_words() const { return scratch_words((2 * m + 2 * kMaxExcessParts * kClippedMR) * k + 4 * kMaxNR); }
  int64_t size() const { return header_words() + row_words() + panel_words; }

  std::int32_t& is_clipped() const { return *reinterpret_cast<std::int32_t*>(start); }
  Word* rows() const { return start + header_words(); }
  Word* panel() const { return rows() + row_words(); }
  ClippedRows clipped(std::uint8_t flip, std::uint8_t center) const {
    return {rows(),
            k,
            reinterpret_cast<Excess*>(rows() + m * k + 2 * kMaxNR),
            reinterpret_cast<ClippedTile*>(start + 1),
            flip,
            center};
  }

  int64_t m;
  int64_t k;
  Word* start;
  int64_t panel_words;
};

}  // namespace

PaddedImage QuantizedInput::image_of(const Window& window, Extents shape, DimValues& dims) const {
  shape.back() = words_per_pixel();
  return {shape, dims(window.pad_begin), dims(window.pad_end)};
}

int64_t QuantizedInput::scratch_size(const PaddedImage& image) const {
  if (is_words() && !image.has_border()) return 0;
  return scratch_words(image.shape().product());
}

const Word* QuantizedInput::read(const PaddedImage& image, const void* x, int zero, Word* scratch,
                                 const Threads& threads) const {
  if (is_words() && !image.has_border()) return static_cast<const Word*>(x);
  const int64_t pixel_bytes = weights_.groups * weights_.channels * static_cast<int64_t>(size_of(dtype_));
  image.fill(scratch, threads, weights_.uses_bytes() ? (clips() ? zero : quad_zero(zero)) : 0,
             [&](int64_t pixel, int64_t count, Word* target) {
               convert(static_cast<const std::byte*>(x) + pixel * pixel_bytes, count, zero, target);
             });
  return scratch;
}

const Word* QuantizedInput::read(const void* x, int64_t pixels, int zero, Word* scratch) const {
  if (is_words()) return static_cast<const Word*>(x);
  convert(x, pixels, zero, scratch);
  return scratch;
}

void QuantizedInput::correct(Requantizer& requantizer, int zero, const Word* packed) const {
  if (weights_.uses_bytes())
    requantizer.subtract(quad_zero(zero) - center_for(zero),
                         reinterpret_cast<const std::int32_t*>(packed + weights_.panels_size(ukernels_)));
}

Gemm QuantizedInput::gemm(Gemm::Geometry geometry, const Threads& threads) const {
  geometry.splits_k = Gemm::SplitsK::kNever;
  geometry.prepares_rows = clips();
  if (clips()) geometry.mr = kClippedMR;
  return {ukernels_, std::move(geometry), threads};
}

int64_t QuantizedInput::words_per_thread(const Gemm& gemm) const {
  return clips() ? RewrittenRows(gemm, ukernels_, nullptr).size() : 0;
}

void QuantizedInput::multiply(const Gemm& gemm, const Panel& panel, const Gemm::Place& place,
                              const Requantization& requantization, int zero, Word* scratch) const {
  if (!clips()) return (weights_.uses_bytes() ? ukernels_.gemm_u8s8 : ukernels_.gemm_s16)(panel, requantization);
  const RewrittenRows own(gemm, ukernels_, scratch);
  const ClippedRows rows = own.clipped(flips() ? 0x80 : 0, center_for(zero));
  if (place.are_rows_new) {
    const auto limit = static_cast<int64_t>(most_excess(gemm.thread_panels()) * static_cast<double>(panel.m * own.k));
    own.is_clipped() = ukernels_.clip_rows(panel, rows, limit) ? 1 : 0;
    if (own.is_clipped() == 0) ukernels_.widen_rows(panel, rows);
  }
  if (own.is_clipped() != 0) return ukernels_.gemm_u8s8_clipped(panel, rows, requantization);
  ukernels_.widen_panel(static_cast<const Word*>(panel.weights), own.k * round_up(panel.n, ukernels_.lanes),
                        centers() ? 0x80 : 0, own.panel());
  std::array<int64_t, Gemm::kMaxMC> offsets;
  for (int64_t row = 0; row < panel.m; ++row) offsets[row] = 2 * row * own.k;
  const int64_t start = 0;
  ukernels_.gemm_s16(
      {own.rows(), offsets.data(), panel.m, &start, 1, 2 * own.k, own.panel(), panel.n, panel.upcoming, true},
      requantization);
}

// Four inputs on one side of the center may be 127 from it in all, so nothing is gained by having less than that there.
std::uint8_t QuantizedInput::center_for(int zero) const {
  constexpr int kMargin = 127 / 4;
  return centers() ? static_cast<std::uint8_t>(std::clamp(quad_zero(zero), kMargin, 255 - kMargin)) : 0;
}

void QuantizedInput::convert(const void* x, int64_t pixels, int zero, Word* words) const {
  const int64_t runs = pixels * weights_.groups;
  const int64_t count = runs * weights_.channels;
  // Clipped bytes always fill their words.
  if (weights_.uses_bytes() && weights_.channels == 3) return ukernels_.pad_triples(x, flips() ? 0x80 : 0, words, runs);
  if (weights_.method == QuantizedMethod::kS16) {
    ukernels_.center_to_pairs(dtype_, x, zero, reinterpret_cast<std::int16_t*>(words), count);
  } else if (flips() && !clips()) {
    ukernels_.flip_signs(x, words, count);
  } else if (count > 0) {
    std::memcpy(words, x, count);
  }
  if (weights_.fills_words()) return;
  // The few channels of a first layer take one word or two.
  const int64_t size = weights_.channels * (weights_.uses_bytes() ? 1 : 2);
  const int64_t padded = weights_.words_per_tap() * kWordBytes;
  if (padded == 4) return spread(words, runs, size, std::integral_constant<int64_t, 4>());
  if (padded == 8) return spread(words, runs, size, std::integral_constant<int64_t, 8>());
  spread(words, runs, size, padded);
}

}  // namespace redpoll::cpu
