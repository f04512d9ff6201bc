// Reductions down columns. They go a row at a time, in the order of memory, and keep their totals in the cache.
#include "backends/cpu/microkernels/math.hpp"
#include "backends/cpu/microkernels/reduction.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// The columns that are taken together. Their totals stay in the first-level cache.
constexpr int64_t kWidth = 512;
// A longer reduction is split in halves, so that rounding errors grow with the logarithm of its length.
constexpr int64_t kMaxRows = 128;

// `y` has room for whole vectors.
template <class Step>
void combine_rows(const Step step, float identity, const float* x, int64_t length, int64_t stride, float* y,
                  int64_t count) {
  if (length > kMaxRows) {
    count_work(kMaxRows * (count + 16));
    std::array<float, kWidth> others;
    combine_rows(step, identity, x, length / 2, stride, y, count);
    combine_rows(step, identity, x + length / 2 * stride, length - length / 2, stride, others.data(), count);
    for (int64_t i = 0; i < count; i += kLanes) store(step(load(y + i), load(&others[i])), y + i);
    return;
  }
  for (int64_t i = 0; i < count; i += kLanes) store(splat(identity), y + i);
  for (; length >= 4; length -= 4, x += 4 * stride) {
    for_each_vector(count, [&](int64_t i, auto n) HWY_ATTR {
      const auto row = [&](int64_t j) HWY_ATTR { return load(x + j * stride + i, n); };
      store(step(load(y + i), step(step(row(0), row(1)), step(row(2), row(3)))), y + i);
    });
  }
  for (; length > 0; --length, x += stride)
    for_each_vector(count, [&](int64_t i, auto n) HWY_ATTR { store(step(load(y + i), load(x + i, n)), y + i); });
}

// Where `v` takes the place of `best`, which comes before it.
HWY_INLINE auto beats(Extreme extreme, Vec v, Vec best) {
  const Vec high = extreme.is_greatest ? v : best;
  const Vec low = extreme.is_greatest ? best : v;
  const auto is_nan = hn::Not(hn::Eq(v, v));
  return extreme.is_last_of_ties ? hn::Or(hn::Ge(high, low), is_nan)
                                 : hn::And(hn::Or(hn::Gt(high, low), is_nan), hn::Eq(best, best));
}

}  // namespace

void reduce_columns(ReduceKind kind, const float* x, int64_t length, int64_t stride, float* y, int64_t count) {
  with_step(kind, [&](auto step, float identity) HWY_ATTR {
    std::array<float, kWidth> totals;
    for (int64_t first = 0; first < count; first += kWidth) {
      const int64_t width = std::min(kWidth, count - first);
      combine_rows(step, identity, x + first, length, stride, totals.data(), width);
      std::copy_n(totals.data(), width, y + first);
    }
  });
}

void find_in_columns(Extreme extreme, const float* x, int64_t length, int64_t stride, int64_t* y, int64_t count) {
  std::array<float, kWidth> best;
  std::array<std::int32_t, kWidth> places;
  WorkBatch work;
  for (int64_t first = 0; first < count; first += kWidth) {
    const int64_t width = std::min(kWidth, count - first);
    for_each_vector(width, [&](int64_t i, auto n) HWY_ATTR {
      store(load(x + first + i, n), &best[i]);
      hn::StoreU(hn::Zero(kInts), kInts, &places[i]);
    });
    for (int64_t j = 1; j < length; ++j) {
      work.count(width + 16);
      const IntVec place = hn::Set(kInts, static_cast<std::int32_t>(j));
      for_each_vector(width, [&](int64_t i, auto n) HWY_ATTR {
        const Vec v = load(x + j * stride + first + i, n);
        const auto wins = beats(extreme, v, load(&best[i]));
        store(hn::IfThenElse(wins, v, load(&best[i])), &best[i]);
        hn::StoreU(hn::IfThenElse(hn::RebindMask(kInts, wins), place, hn::LoadU(kInts, &places[i])), kInts, &places[i]);
      });
    }
    std::copy_n(places.data(), width, y + first);
  }
}

void softmax_columns(const float* x, int64_t length, int64_t stride, float* y, int64_t count) {
  std::array<float, kWidth> highest;
  std::array<float, kWidth> sums;
  WorkBatch work;
  for (int64_t first = 0, width = 0; first < count; first += kWidth, x += width, y += width) {
    width = std::min(kWidth, count - first);
    // A NaN may get lost here, but it spoils the sum all the same.
    combine_rows([](Vec a, Vec b) HWY_ATTR { return hn::Max(a, b); }, -INFINITY, x, length, stride, highest.data(),
                 width);
    for (int64_t at = 0; at < length * stride; at += stride) {
      work.count(width + 16);
      for_each_vector(width, [&](int64_t i, auto n) HWY_ATTR {
        store(exp_of_nonpositive(load(x + at + i, n) - load(&highest[i])), y + at + i, n);
      });
    }
    reduce_columns(ReduceKind::kSum, y, length, stride, sums.data(), width);
    for_each_vector(width, [&](int64_t i, auto n) HWY_ATTR { store(splat(1) / load(&sums[i], n), &sums[i]); });
    for (int64_t at = 0; at < length * stride; at += stride) {
      work.count(width + 16);
      for_each_vector(width,
                      [&](int64_t i, auto n) HWY_ATTR { store(load(y + at + i, n) * load(&sums[i]), y + at + i, n); });
    }
  }
}

void sum_moments(const float* x, int64_t length, int64_t stride, const float* origins, float* sums, float* squares,
                 int64_t count) {
  constexpr int kChains = 4;
  for_each_vector(count, [&](int64_t i, auto n) HWY_ATTR {
    const Vec origin = load(origins + i, n);
    Vec firsts[kChains];
    Vec seconds[kChains];
    REDPOLL_UNROLL
    for (int chain = 0; chain < kChains; ++chain) firsts[chain] = seconds[chain] = splat(0);
    const auto add = [&](int chain, int64_t row) HWY_ATTR {
      const Vec v = load(x + row * stride + i, n) - origin;
      firsts[chain] = firsts[chain] + v;
      seconds[chain] = hn::MulAdd(v, v, seconds[chain]);
    };
    int64_t row = 0;
    for (; row + kChains <= length; row += kChains) {
      REDPOLL_UNROLL
      for (int chain = 0; chain < kChains; ++chain) add(chain, row + chain);
    }
    for (; row < length; ++row) add(0, row);
    store((firsts[0] + firsts[1]) + (firsts[2] + firsts[3]), sums + i, n);
    store((seconds[0] + seconds[1]) + (seconds[2] + seconds[3]), squares + i, n);
  });
}

void standardize(const float* x, int64_t length, const float* origins, const float* scales, const float* shifts,
                 float* y, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    for_each_vector(length, [&](int64_t i, auto n) HWY_ATTR {
      store(hn::MulAdd(load(x + i, n) - load(origins + i, n), load(scales + i, n), load(shifts + i, n)), y + i, n);
    });
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
