// Reductions along rows, and the normalisations that are built on them.
#include "backends/cpu/microkernels/math.hpp"
#include "backends/cpu/microkernels/reduction.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// Independent accumulators, to cover the latency of an addition.
constexpr int kChains = 4;

// A longer reduction is split in halves, so that rounding errors grow with the logarithm of its length.
constexpr int64_t kMaxRun = 256;

// Rows up to this length are bound by latency. This many of them stay in the first-level cache.
constexpr int64_t kShortRow = 64;
constexpr int64_t kShortRowsAtOnce = 32;

// Combines term(i) over [first, last), lane by lane.
template <class Step, class Term>
HWY_INLINE Vec combine_run(const Step& step, float identity, int64_t first, int64_t last, const Term& term) {
  Vec totals[kChains];
  REDPOLL_UNROLL
  for (Vec& total : totals) total = splat(identity);
  int64_t i = first;
  for (; i + kChains <= last; i += kChains) {
    REDPOLL_UNROLL
    for (int chain = 0; chain < kChains; ++chain) totals[chain] = step(totals[chain], term(i + chain));
  }
  for (; i < last; ++i) totals[0] = step(totals[0], term(i));
  return step(step(totals[0], totals[1]), step(totals[2], totals[3]));
}

template <class Step, class Term>
HWY_FLATTEN Vec combine_halves(const Step step, float identity, int64_t first, int64_t last, const Term term) {
  if (last - first <= kMaxRun) return combine_run(step, identity, first, last, term);
  const int64_t middle = first + (last - first) / 2;
  count_work(kMaxRun * kLanes);
  return step(combine_halves(step, identity, first, middle, term), combine_halves(step, identity, middle, last, term));
}

// Combines term(i, n) over the vectors of a row, as for_each_vector would offer them.
template <class Step, class Term>
HWY_INLINE Vec combine_row(const Step& step, float identity, int64_t length, const Term& term) {
  const int64_t whole = length / kLanes;
  const int64_t rest = length % kLanes;
  Vec total = rest > 0 ? keep_first(term(length - rest, rest), rest, splat(identity)) : splat(identity);
  if (whole == 0) return total;
  const auto vector = [term](int64_t i) HWY_ATTR { return term(i * kLanes, kLanes); };
  return step(total, whole <= kMaxRun ? combine_run(step, identity, 0, whole, vector)
                                      : combine_halves(step, identity, 0, whole, vector));
}

template <class Term>
HWY_INLINE float sum_row(int64_t length, const Term& term) {
  return sum_of_lanes(combine_row([](Vec a, Vec b) HWY_ATTR { return a + b; }, 0, length, term));
}

// In a short row each stage would wait for the one before, so each is done for several rows in turn.
void softmax_short_rows(const float* x, int64_t length, float* y, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* in = x + row * length;
    Vec highest = splat(-INFINITY);
    for_each_vector(length, [&](int64_t i, auto n) HWY_ATTR {
      highest = hn::Max(highest, keep_first(load(in + i, n), n, splat(-INFINITY)));
    });
    highest = hn::MaxOfLanes(kFloats, highest);
    for_each_vector(length,
                    [&](int64_t i, auto n) HWY_ATTR { store(load(in + i, n) - highest, y + row * length + i, n); });
  }
  for_each_vector(rows * length,
                  [&](int64_t i, auto n) HWY_ATTR { store(exp_of_nonpositive(load(y + i, n)), y + i, n); });
  for (int64_t row = 0; row < rows; ++row, y += length) {
    Vec sum = splat(0);
    for_each_vector(length, [&](int64_t i, auto n) HWY_ATTR { sum = sum + keep_first(load(y + i, n), n, splat(0)); });
    const Vec scale = splat(1 / sum_of_lanes(sum));
    for_each_vector(length, [&](int64_t i, auto n) HWY_ATTR { store(load(y + i, n) * scale, y + i, n); });
  }
}

}  // namespace

void reduce_rows(ReduceKind kind, const float* x, int64_t length, float* y, int64_t rows) {
  with_step(kind, [&](auto step, float identity) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row, x += length) {
      Vec total = combine_row(step, identity, length, [=](int64_t i, int64_t n) HWY_ATTR { return load(x + i, n); });
      REDPOLL_UNROLL
      for (int apart = kLanes / 2; apart > 0; apart /= 2) total = step(total, exchange_lanes(total, apart));
      y[row] = hn::GetLane(total);
    }
  });
}

void find_in_rows(Extreme extreme, const float* x, int64_t length, int64_t* y, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row, x += length) {
    float best = 0;
    reduce_rows(extreme.is_greatest ? ReduceKind::kMax : ReduceKind::kMin, x, length, &best, 1);
    const auto is_best = [&](int64_t i) { return x[i] == best || std::isnan(x[i]); };
    const auto has_best = [&](int64_t i) HWY_ATTR {
      const Vec v = load(x + i);
      return !hn::AllTrue(kFloats, hn::AndNot(hn::Eq(v, splat(best)), hn::Eq(v, v)));
    };
    WorkBatch work;
    int64_t i = extreme.is_last_of_ties ? length - 1 : 0;
    if (extreme.is_last_of_ties) {
      for (; i >= kLanes && !has_best(i + 1 - kLanes); i -= kLanes) work.count(kLanes);
      while (i > 0 && !is_best(i)) --i;
    } else {
      for (; i + kLanes < length && !has_best(i); i += kLanes) work.count(kLanes);
      while (i + 1 < length && !is_best(i)) ++i;
    }
    y[row] = i;
  }
}

void softmax(const float* x, int64_t length, bool logarithmic, float* y, int64_t rows) {
  if (length <= kShortRow && !logarithmic) {
    for (int64_t row = 0; row < rows; row += kShortRowsAtOnce)
      softmax_short_rows(x + row * length, length, y + row * length, std::min(kShortRowsAtOnce, rows - row));
    return;
  }
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    // A NaN may get lost here, but it spoils the sum all the same.
    const Vec highest =
        hn::MaxOfLanes(kFloats, combine_row([](Vec a, Vec b) HWY_ATTR { return hn::Max(a, b); }, -INFINITY, length,
                                            [=](int64_t i, int64_t n) HWY_ATTR { return load(x + i, n); }));
    const float sum = sum_row(length, [=](int64_t i, int64_t n) HWY_ATTR {
      const Vec shifted = load(x + i, n) - highest;
      const Vec weight = exp_of_nonpositive(shifted);
      store(logarithmic ? shifted : weight, y + i, n);
      return logarithmic ? hn::IfThenZeroElse(shifted == splat(0), weight) : weight;
    });
    // The greatest elements weigh 1 each. They are summed apart, or a logarithm near 0 would lose the others.
    const auto ones = [=](int64_t i, int64_t n)
                          HWY_ATTR { return hn::IfThenElseZero(load(y + i, n) == splat(0), splat(1)); };
    const Vec scale = splat(logarithmic ? 1 : 1 / sum);
    const Vec shift = splat(logarithmic ? -std::log1p(sum_row(length, ones) - 1 + sum) : 0);
    for_each_vector_of_long_row(
        length, [&](int64_t i, auto n) HWY_ATTR { store(hn::MulAdd(load(y + i, n), scale, shift), y + i, n); });
  }
}

void norm(const NormRow& row, const float* x, float* y, int64_t rows) {
  const int64_t length = row.length;
  const float* scale = row.scale;
  const float* bias = row.bias;
  const auto size = static_cast<float>(length);
  for (int64_t r = 0; r < rows; ++r, x += length, y += length) {
    // The mean is kept in two parts, because one float is too coarse when it is large beside the deviation.
    const auto mean_about = [&](float origin) HWY_ATTR {
      return sum_row(length, [=](int64_t i, int64_t n) HWY_ATTR { return load(x + i, n) - splat(origin); }) / size;
    };
    const float coarse = row.centered ? mean_about(0) : 0;
    const auto variance_about = [&](float rest) HWY_ATTR {
      const auto square = [=](int64_t i, int64_t n) HWY_ATTR {
        const Vec v = load(x + i, n) - splat(coarse) - splat(rest);
        return v * v;
      };
      return sum_row(length, square) / size;
    };
    float variance = variance_about(0);
    const float fine = coarse * coarse > variance ? mean_about(coarse) : 0;
    if (fine != 0) variance = variance_about(fine);
    const auto deviation = [=](int64_t i, int64_t n) HWY_ATTR { return load(x + i, n) - splat(coarse) - splat(fine); };
    const float factor = 1 / std::sqrt(variance + row.epsilon);
    for_each_vector_of_long_row(length, [=](int64_t i, auto n) HWY_ATTR {
      Vec v = deviation(i, n) * splat(factor);
      if (scale != nullptr) v = v * load(scale + i, n);
      if (bias != nullptr) v = v + load(bias + i, n);
      store(v, y + i, n);
    });
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
