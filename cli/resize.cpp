#include "resize.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/memory.hpp"

namespace redpoll::cli {
namespace {

/// The neighbours along one axis that make a new pixel. The weights add up to 1.
struct Taps {
  int64_t first;
  std::vector<double> weights;
};

// Those of pixel `index`, where the middle `span` of `from` pixels becomes `to` pixels.
Taps taps_of(int64_t index, int64_t from, double span, int64_t to) {
  const double step = span / static_cast<double>(to);
  const double reach = std::max(step, 1.0);
  const double centre = (static_cast<double>(from) - span) / 2 + (static_cast<double>(index) + 0.5) * step - 0.5;
  Taps taps{std::max<int64_t>(std::lround(std::ceil(centre - reach)), 0)};
  double total = 0;
  for (int64_t at = taps.first; at < from && static_cast<double>(at) < centre + reach; ++at)
    total += taps.weights.emplace_back(1 - std::abs(static_cast<double>(at) - centre) / reach);
  for (double& weight : taps.weights) weight /= total;
  return taps;
}

std::vector<float> resized_row(const std::vector<float>& row, const std::vector<Taps>& columns, int64_t channels) {
  std::vector<float> result;
  result.reserve(columns.size() * channels);
  for (const Taps& taps : columns) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      double sum = 0;
      for (int64_t at = taps.first; const double weight : taps.weights) sum += weight * row[at++ * channels + channel];
      result.push_back(static_cast<float>(sum));
    }
  }
  return result;
}

}  // namespace

void resize(const Image& image, ImageSize size, bool crop, FunctionRef<void(int64_t, std::span<const float>)> take) {
  constexpr int64_t kBytesPerColumn = 256;  // Its taps, and its part of each row in hand.
  MemoryBudget(0).check_possible(checked_mul(std::max(size.width, image.width()), kBytesPerColumn));
  const auto real = [](int64_t length) { return static_cast<double>(length); };
  const double zoom = std::max(real(size.height) / real(image.height()), real(size.width) / real(image.width()));
  const auto taps_along = [&](int64_t index, int64_t from, int64_t to) {
    return taps_of(index, from, crop ? real(to) / zoom : real(from), to);
  };
  std::vector<Taps> columns;
  for (int64_t i = 0; i < size.width; ++i) columns.push_back(taps_along(i, image.width(), size.width));

  std::map<int64_t, std::vector<float>> shared;  // Rows at the new width, which the next new row reads too.
  for (int64_t i = 0; i < size.height; ++i) {
    const Taps taps = taps_along(i, image.height(), size.height);
    const int64_t next = i + 1 < size.height ? taps_along(i + 1, image.height(), size.height).first : image.height();
    std::vector<double> sums(size.width * size.channels);
    for (int64_t at = taps.first; const double weight : taps.weights) {
      std::vector<float>& row = shared[at];
      if (row.empty()) row = resized_row(image.row(at, size.channels), columns, size.channels);
      for (size_t j = 0; j < sums.size(); ++j) sums[j] += weight * row[j];
      if (at < next) shared.erase(at);
      ++at;
    }
    take(i, std::vector<float>(sums.begin(), sums.end()));
  }
}

}  // namespace redpoll::cli
