#include "backends/cpu/gemm/weight_survey.hpp"
#include <bit>

namespace redpoll::cpu {
namespace {

// The power of two at or below a magnitude. It is 0 for one whose inverse would be out of range.
float power_below(float magnitude) {
  return magnitude < 1e-36F ? 0 : std::bit_cast<float>(std::bit_cast<std::uint32_t>(magnitude) & 0x7F800000);
}

float inverse_or_zero(float x) { return x != 0 ? 1 / x : 0; }

// The least and the greatest magnitude among the factors that are not 0.
std::pair<float, float> range_of(std::span<const float> factors) {
  std::pair range{INFINITY, 0.0F};
  for (const float x : factors) {
    if (x != 0) range = {std::min(range.first, std::abs(x)), std::max(range.second, std::abs(x))};
  }
  return range;
}

// Weights of nearly one size are multiplied as they are, which costs up to three bits and saves a pass over them.
void drop_needless_scales(Balance& balance) {
  constexpr float kMaxSpread = 8;
  const auto [least_row, greatest_row] = range_of(balance.rows);
  const auto [least_column, greatest_column] = range_of(balance.columns);
  const float size = power_below(std::sqrt(least_row * greatest_row * least_column * greatest_column) * 1.5F);
  if (greatest_row > kMaxSpread * least_row || greatest_column > kMaxSpread * least_column ||
      !(size > 1e-6F && size < 1e6F))
    return;
  balance.needs_scaling = false;
  balance.size = size;
  for (std::vector<float>* factors : {&balance.rows, &balance.columns}) {
    for (float& x : *factors) x = x != 0 ? 1 : 0;
  }
}

}  // namespace

WeightSurvey::WeightSurvey(const Context& context, int64_t k, int64_t n, const float* packed)
    : WeightSurvey(context, k, n, [=, &ukernels = context.ukernels](int64_t column, int64_t first, int64_t, float*) {
        return packed + column * k + first * std::min(ukernels.nr, round_up(n - column, ukernels.lanes));
      }) {}

std::shared_ptr<const Balance> WeightSurvey::balance() const {
  return found_->find_or_make<Balance>("", [&] {
    auto balance = std::make_shared<Balance>();
    find_rows(*balance);
    if (!balance->is_finite || !has_scales_) return balance;
    find_columns(*balance);
    drop_needless_scales(*balance);
    return balance;
  });
}

void WeightSurvey::for_each_part(FunctionRef<void(int64_t, int64_t, int64_t, const float*)> visit) const {
  constexpr int64_t kRows = 64;
  alignas(kAlignment) std::array<float, (kRows + 1) * kMaxNR> buffer;
  for (int64_t column = 0; column < n_; column += ukernels_.nr) {
    count_work(k_ * ukernels_.nr / 4);
    for (int64_t k = 0; k < k_; k += kRows)
      visit(column, k, std::min(kRows, k_ - k), read_(column, k, std::min(kRows, k_ - k), buffer.data()));
  }
}

void WeightSurvey::find_rows(Balance& balance) const {
  const int64_t lanes = ukernels_.lanes;
  std::vector<float> greatest(k_ * lanes);
  for_each_part([&](int64_t column, int64_t k, int64_t count, const float* rows) {
    ukernels_.survey_rows(rows, count, std::min(ukernels_.nr, round_up(n_ - column, lanes)), &greatest[k * lanes]);
  });
  balance.rows.resize(k_);
  ukernels_.reduce_rows(ReduceKind::kMax, greatest.data(), lanes, balance.rows.data(), k_);
  balance.is_finite = std::ranges::all_of(balance.rows, [](float x) { return x < 1e30F; });
  for (int64_t k = 0; k < k_; ++k) {
    // Rectified inputs would make the products of their pairs add up to far more than the result. Signs prevent that.
    balance.rows[k] = power_below(balance.rows[k]) * (k % 4 == 3 ? -1.0F : 1.0F);
    balance.inverse_rows.push_back(inverse_or_zero(balance.rows[k]));
  }
}

void WeightSurvey::find_columns(Balance& balance) const {
  // Of normal weights, the mean magnitude is 0.8 of the root of the mean square.
  constexpr float kMinEvenness = 0.45F;
  constexpr float kMaxZeros = 0.25F;
  const int64_t nr = ukernels_.nr;
  const int64_t panels = n_ / nr;
  std::vector<float> totals(3 * panels * nr);
  for_each_part([&](int64_t column, int64_t k, int64_t count, const float* rows) {
    if (column / nr < panels) ukernels_.survey_columns(rows, count, &balance.inverse_rows[k], &totals[3 * column]);
  });
  const auto unused = static_cast<float>(std::ranges::count(balance.rows, 0.0F));
  const float used = std::max(static_cast<float>(k_) - unused, 1.0F);
  balance.is_dense.assign(panels, true);
  for (int64_t column = 0; column < panels * nr; ++column) {
    const float* const own = &totals[3 * (column - column % nr) + column % nr];
    const float mean = own[0] / used;
    balance.columns.push_back(power_below(1.75F * mean));
    balance.inverse_columns.push_back(inverse_or_zero(balance.columns.back()));
    const bool is_even = mean >= kMinEvenness * std::sqrt(own[nr] / used) && own[2 * nr] - unused <= kMaxZeros * used;
    if (mean != 0 && !is_even) balance.is_dense[column / nr] = false;
  }
}

}  // namespace redpoll::cpu
