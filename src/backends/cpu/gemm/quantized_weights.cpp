#include "backends/cpu/gemm/quantized_weights.hpp"

#include <cstring>

#include "backends/cpu/gemm/gemm.hpp"
#include "ops/builder/builder.hpp"

namespace redpoll::cpu {
namespace {

using Input = QuantizedGemm::Input;

// Runs of a fixed length let the compiler use vectors, and these are short enough to add up in int16.
template <int64_t kRun = 256>
std::int32_t sum_of(const std::int8_t* bytes, int64_t count) {
  std::uint32_t sum = 0;
  for (; count >= kRun; count -= kRun, bytes += kRun) {
    std::int16_t part = 0;
    for (int64_t i = 0; i < kRun; ++i) part = static_cast<std::int16_t>(part + bytes[i]);
    sum += part;
  }
  if constexpr (kRun > 1) sum += sum_of<kRun / 16>(bytes, count);
  return static_cast<std::int32_t>(sum);
}

// One dense column as a row of words.
void center_column(const Microkernels& ukernels, const QuantizedWeights& w, DType dtype, const std::byte* source,
                   int zero, Word* row) {
  const bool is_padded = !w.fills_words();
  const int64_t runs = is_padded ? w.taps : 1;
  const int64_t count = w.taps * w.channels / runs;
  for (int64_t run = 0; run < runs && count > 0; ++run, source += count, row += w.words_per_tap()) {
    if (is_padded) row[w.words_per_tap() - 1] = {};
    if (!w.uses_bytes()) {
      ukernels.center_to_pairs(dtype, source, zero, reinterpret_cast<std::int16_t*>(row), count);
    } else if (dtype == DType::kUInt8) {
      ukernels.flip_signs(source, row, count);
    } else {
      std::memcpy(row, source, count);
    }
  }
}

}  // namespace

bool fits_int8(const Value* weights, const Value* zeros) {
  const int64_t middle = weights->dtype() == DType::kInt8 ? 0 : 128;
  return zeros->constant && std::ranges::all_of(TensorRef(*zeros->constant).to_vector<int64_t>(),
                                                [&](int64_t zero) { return zero == middle; });
}

QuantizedMethod choose_method(const QuantizedGemm& op, std::span<Value* const> inputs, DType dtype,
                              const Microkernels& ukernels) {
  // A zero point this close to the bottom of the range is the mark of a rectifier.
  constexpr double kMaxRectifiedZero = 16;
  constexpr int64_t kMinCenteredSide = 64;
  const Value* weights = inputs[Input::kWeights];
  if (size_of(dtype) > 1 || !fits_int8(weights, inputs[Input::kWeightZero])) return QuantizedMethod::kS16;
  if (ukernels.gemm_u8s8 != nullptr) return QuantizedMethod::kU8S8;
  const Dim& channels = weights->dim(op.conv || op.has_columns_as_rows ? -1 : -2);
  if (ukernels.gemm_u8s8_clipped == nullptr || !channels.is_constant() || channels.constant() % 4 != 0)
    return QuantizedMethod::kS16;
  const double zero =
      known_scalar(inputs[Input::kXZero]).value_or(INFINITY) - static_cast<double>(lowest_integer(dtype));
  if (zero <= kMaxRectifiedZero) return QuantizedMethod::kClipped;
  // Centering costs more for each row, so it needs a whole tile of them, and enough work on each.
  const Shape& x = inputs[Input::kX]->shape();
  const Dim columns =
      op.conv ? floor_div(weights->dim(0), op.conv->groups) : weights->dim(op.has_columns_as_rows ? 0 : -1);
  const Dim depth = op.conv ? product(std::span(weights->shape()).subspan(1)) : channels;
  const bool gains = product(std::span(x).first(x.size() - 1)).upper() >= kClippedMR &&
                     columns.upper() >= kMinCenteredSide && depth.upper() >= kMinCenteredSide;
  return gains ? QuantizedMethod::kClippedCentered : QuantizedMethod::kS16;
}

QuantizedWeights QuantizedWeights::of(const QuantizedGemm& op, const Extents& shape, QuantizedMethod method) {
  if (op.has_columns_as_rows) return {1, shape[0], 1, shape[1], shape[1], 1, method};
  if (!op.conv) return {1, shape.back(), 1, shape[shape.size() - 2], 1, shape.back(), method};
  const int64_t groups = op.conv->groups;
  return {groups, shape[0] / groups, op.conv->window.size.product(), shape.back(), shape.product(1, shape.size()), 1,
          method};
}

int64_t QuantizedWeights::panels_size(const Microkernels& ukernels) const {
  return scratch_words(checked_mul(groups, packed_words(ukernels, k_words(), columns)));
}

void QuantizedWeights::pack(const Microkernels& ukernels, const TensorRef& stored, int64_t first,
                            const TensorRef& zeros, Word* packed, Word* scratch, const Threads& threads) const {
  auto* sums = reinterpret_cast<std::int32_t*>(packed + panels_size(ukernels));
  const int64_t panels = div_up(columns, ukernels.nr);
  threads.for_ranges(groups * panels, ukernels.nr * k_words(), [&](int64_t begin, int64_t end, int thread) {
    Word* const rows = scratch + thread * scratch_size(ukernels);
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t group = panel / panels;
      const int64_t start = panel % panels * ukernels.nr;
      const int64_t width = std::min(ukernels.nr, columns - start);
      const std::byte* source = stored.address(first + (group * columns + start) * n_stride);
      if (k_stride != 1) {
        auto* const dense = reinterpret_cast<std::byte*>(rows + ukernels.nr * k_words());
        const StridedCopy copy({width, channels}, {{n_stride, k_stride}}, {{channels, 1}}, 1);
        if (copy.parts() > 0) copy.run(source, dense, 0, copy.parts());
        source = dense;
      }
      const bool are_words = method == QuantizedMethod::kU8S8 && stored.dtype == DType::kInt8 && fills_words() &&
                             reinterpret_cast<std::uintptr_t>(source) % alignof(Word) == 0;
      const Word* const words = are_words ? reinterpret_cast<const Word*>(source) : rows;
      for (int64_t i = 0; i < width; ++i) {
        const int64_t column = group * columns + start + i;
        if (!are_words) {
          const auto zero = static_cast<int>(zeros.get<int64_t>(zeros.count() > 1 ? column : 0));
          center_column(ukernels, *this, stored.dtype, source + i * taps * channels, zero, rows + i * k_words());
        }
        if (uses_bytes())
          sums[column] = sum_of(reinterpret_cast<const std::int8_t*>(words + i * k_words()), k_words() * kWordBytes);
      }
      if (method == QuantizedMethod::kClippedCentered) ukernels.flip_signs(rows, rows, width * k_words() * kWordBytes);
      ukernels.pack_words({words, k_words(), width, 1, k_words()},
                          packed + group * packed_words(ukernels, k_words(), columns) + start * k_words());
    }
  });
}

std::shared_ptr<const Word> QuantizedWeights::pack(const Context& context, const Value* stored,
                                                   const Value* zeros) const {
  // More threads would each need their scratch, and gain little.
  const Threads threads(std::min(context.threads.count(), 4));
  std::shared_ptr<Word> packed = context.allocate<Word>(packed_size(context.ukernels));
  pack(context.ukernels, TensorRef(*stored->constant), 0, TensorRef(*zeros->constant), packed.get(),
       context.allocate<Word>(threads.count() * scratch_size(context.ukernels)).get(), threads);
  return packed;
}

}  // namespace redpoll::cpu
