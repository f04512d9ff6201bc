// The front end of a keyword spotter: a spectrogram, and its mel-frequency cepstral coefficients.
#include <bit>
#include <cmath>
#include <numbers>

#include "import/tflite/custom_options.hpp"
#include "import/tflite/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/fourier.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/windows.hpp"

namespace redpoll::tflite {
namespace {

// `scale` times the cosine of `unit` times each of the float64 `multiples`, plus `offset`, as float32.
Value* cosines(Builder& b, Value* multiples, double unit, double scale, double offset) {
  return cast(b, add(b, mul(b, unary(b, UnaryKind::kCos, mul(b, multiples, unit)), scale), offset), DType::kFloat32);
}

// From [samples, channels] to [channels, frames, bins], with a periodic Hann window.
Values lower_spectrogram(Builder& b, Operation& n) {
  const CustomOptions options(n);
  const int64_t size = options.integer("window_size");
  validate(n[0]->rank() == 2 && size >= 2, "a window of {} does not fit a signal of {} axes", size, n[0]->rank());
  Value* frames = sliding_windows(b, transpose_matrices(b, n.real(0)), 1, size, options.integer("stride"));
  Value* window =
      cosines(b, iota(b, size, DType::kFloat64), 2 * std::numbers::pi / static_cast<double>(size), -0.5, 0.5);
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  Value* pairs = slice_axis(b, fourier(b, unsqueeze(b, mul(b, frames, window), {-1}), 2, length), 2, 0, length / 2 + 1);
  Value* power = reduce(b, ReduceKind::kSum, square(b, pairs), {-1}, false);
  return {options.integer("magnitude_squared", 0) != 0 ? power : unary(b, UnaryKind::kSqrt, power)};
}

// Triangles whose corners are evenly spaced in mels, from `low` to `high` hertz.
struct MelFilters {
  int64_t first_bin() const { return static_cast<int64_t>(low / hertz_per_bin + 1.5); }
  int64_t bin_count() const {
    return std::max<int64_t>(static_cast<int64_t>(high / hertz_per_bin) + 1 - first_bin(), 0);
  }

  // [bins, filters]
  Tensor weights(const MemoryBudget& memory) const {
    const auto mels = [](double hertz) { return std::log1p(hertz / 700); };
    const double spacing = (mels(high) - mels(low)) / static_cast<double>(count + 1);
    Tensor result = memory.tensor(DType::kFloat32, {bin_count(), count});
    const TensorRef elements(result);
    for (int64_t bin = 0; bin < bin_count(); ++bin) {
      const double place = (mels(static_cast<double>(first_bin() + bin) * hertz_per_bin) - mels(low)) / spacing;
      for (int64_t filter = 0; filter < count; ++filter)
        elements.set(bin * count + filter, std::max(1 - std::abs(place - static_cast<double>(filter + 1)), 0.0));
    }
    return result;
  }

  double low;
  double high;
  double hertz_per_bin;
  int64_t count;
};

// Inputs: a spectrogram of squared magnitudes, and the sample rate.
Values lower_cepstrum(Builder& b, Operation& n) {
  constexpr double kLeastEnergy = 1e-12;
  const CustomOptions options(n);
  const int64_t bins = n.fixed_extent(0, -1);
  const int64_t rate = n.integer(1);
  const int64_t low = options.integer("lower_frequency_limit");
  const int64_t high = options.integer("upper_frequency_limit");
  const int64_t count = options.integer("filterbank_channel_count");
  const int64_t kept = options.integer("dct_coefficient_count");
  validate(kept >= 1 && kept <= count, "{} filters cannot give {} coefficients", count, kept);
  validate(bins >= 2 && rate > 0, "a spectrogram cannot have {} bins at {} Hz", bins, rate);
  const MelFilters filters{static_cast<double>(low), static_cast<double>(high),
                           static_cast<double>(rate) / 2 / static_cast<double>(bins - 1), count};
  validate(low >= 0 && low < high && filters.high / filters.hertz_per_bin < static_cast<double>(bins),
           "a signal of {} Hz has no band from {} to {} Hz", rate, low, high);

  Value* band = slice_axis(b, n.real(0), -1, std::min(filters.first_bin(), bins), filters.bin_count());
  Value* energies = matmul(b, unary(b, UnaryKind::kSqrt, band), b.constant(filters.weights(b.memory())));
  Value* levels = unary(b, UnaryKind::kLog, binary(b, BinaryKind::kMax, energies, kLeastEnergy));
  Value* centers = unsqueeze(b, add(b, iota(b, count, DType::kFloat64), 0.5), {1});
  const auto width = static_cast<double>(count);
  return {matmul(
      b, levels,
      cosines(b, mul(b, centers, iota(b, kept, DType::kFloat64)), std::numbers::pi / width, std::sqrt(2 / width), 0))};
}

constexpr OperatorEntry kAudioTable[] = {
    {"custom.AudioSpectrogram", lower_spectrogram},
    {"custom.Mfcc", lower_cepstrum},
};

}  // namespace

OperatorTable audio_operators() { return kAudioTable; }

}  // namespace redpoll::tflite
