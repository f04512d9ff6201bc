#include "backends/cpu/integer_weights.hpp"

#include "backends/cpu/gemm.hpp"
#include "ops/builder.hpp"

namespace redpoll::cpu {
namespace {

// One column as a row of words. Returns its sum.
template <class To, class From>
std::int32_t gather_column(const IntegerWeights& w, const From* source, int zero, To* row) {
  const int64_t channels = w.channels;
  const int64_t step = w.depth_stride;
  const int64_t padded = w.words_per_tap() * kFloatBytes / static_cast<int64_t>(sizeof(To));
  int64_t sum = 0;
  for (int64_t tap = 0; tap < w.taps; ++tap, source += channels * step, row += padded) {
    for (int64_t c = 0; c < channels; ++c) sum += row[c] = static_cast<To>(source[c * step] - zero);
    std::fill(row + channels, row + padded, To{});
  }
  return static_cast<std::int32_t>(sum);
}

template <class From>
std::int32_t gather_words(const IntegerWeights& w, const From* source, int zero, float* row) {
  return w.uses_quads ? gather_column(w, source, zero, reinterpret_cast<std::int8_t*>(row))
                      : gather_column(w, source, zero, reinterpret_cast<std::int16_t*>(row));
}

}  // namespace

int64_t IntegerWeights::panels_size(const Kernels& kernels) const {
  return scratch_floats(checked_mul(groups, packed_floats(kernels, depth(), columns)));
}

void IntegerWeights::pack(const Kernels& kernels, const TensorRef& stored, int64_t first, const TensorRef& zeros,
                          float* packed, float* scratch) const {
  auto* sums = reinterpret_cast<std::int32_t*>(packed + panels_size(kernels));
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t start = 0; start < columns; start += kernels.panel_width) {
      const int64_t width = std::min(kernels.panel_width, columns - start);
      for (int64_t i = 0; i < width; ++i) {
        const int64_t column = group * columns + start + i;
        const int64_t at = first + column * column_stride;
        const auto zero = static_cast<int>(zeros.get<int64_t>(zeros.count() > 1 ? column : 0));
        sums[column] = stored.dtype == DType::kInt8
                           ? gather_words(*this, stored.as<const std::int8_t>() + at, zero, scratch + i * depth())
                           : gather_words(*this, stored.as<const std::uint8_t>() + at, zero, scratch + i * depth());
      }
      kernels.pack({scratch, depth(), width, 1, depth()}, packed);  // It only moves words, whatever they hold.
      packed += packed_floats(kernels, depth(), width);
    }
  }
}

bool fits_quads(const Value* weights, const Value* zeros) {
  const int64_t middle = weights->dtype() == DType::kInt8 ? 0 : 128;
  return zeros->constant && std::ranges::all_of(TensorRef(*zeros->constant).to_vector<int64_t>(),
                                                [&](int64_t zero) { return zero == middle; });
}

}  // namespace redpoll::cpu
