// The softmax between attention's two products, and the rotary embedding.
#include "backends/cpu/microkernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// Replaces each score of a row with change(score, i, n), and returns the highest. The rest of the last vector becomes
// minus infinity. A NaN may get lost from the maximum, but it spoils the total all the same.
template <class Change>
HWY_INLINE Vec change_scores(float* x, int64_t length, const Change& change) {
  Vec highest = splat(-INFINITY);
  for_each_vector(length, [&](int64_t i, auto n) HWY_ATTR {
    const Vec score = keep_first(change(load(x + i, n), i, n), n, splat(-INFINITY));
    highest = hn::Max(highest, score);
    store(score, x + i);
  });
  return highest;
}

HWY_INLINE auto flags_are_clear(const std::uint8_t* flags, int64_t count) {
  std::array<std::uint8_t, kLanes> last{};
  if (count < kLanes) flags = static_cast<const std::uint8_t*>(std::memcpy(last.data(), flags, count));
  return hn::RebindMask(kFloats,
                        hn::Eq(hn::PromoteTo(kInts, hn::LoadU(Narrow<std::uint8_t>(), flags)), hn::Zero(kInts)));
}

// `at` is the place in the mask of the first score. The scores are multiplied by `scale` first.
HWY_INLINE Vec apply_mask(const ScoreMask& mask, int64_t at, Vec scale, float* x, int64_t length) {
  if (mask.is_scalar) {
    const bool replaces = mask.addends == nullptr && (mask.flags[at] != 0) == mask.replaces_where;
    if (replaces) std::fill_n(x, length, mask.fill);
    const Vec factor = replaces ? splat(1) : scale;
    const Vec addend = splat(mask.addends != nullptr ? mask.addends[at] : 0);
    return change_scores(x, length, [&](Vec v, int64_t, int64_t) HWY_ATTR { return hn::MulAdd(v, factor, addend); });
  }
  if (mask.addends != nullptr) {
    const float* addends = mask.addends + at;
    return change_scores(
        x, length, [&](Vec v, int64_t i, int64_t n) HWY_ATTR { return hn::MulAdd(v, scale, load(addends + i, n)); });
  }
  const std::uint8_t* flags = mask.flags + at;
  const Vec fill = splat(mask.fill);
  const auto inverts = hn::Ne(splat(mask.replaces_where ? 1 : 0), splat(0));
  return change_scores(x, length, [&](Vec v, int64_t i, int64_t n) HWY_ATTR {
    return hn::IfThenElse(hn::Xor(flags_are_clear(flags + i, n), inverts), fill, v * scale);
  });
}

struct Seen {
  Seen(const Scores& scores, int64_t row)
      : first(std::clamp<int64_t>(scores.from + row, 0, scores.length)),
        last(std::clamp(scores.to + row, first, scores.length)) {}

  int64_t first;
  int64_t last;
};

}  // namespace

void finish_scores(const Scores& scores, RowWeights* weights) {
  for (int64_t row = 0; row < scores.rows; ++row) {
    const Seen seen(scores, row);
    const int64_t length = seen.last - seen.first;
    float* const x = scores.data + row * scores.stride + seen.first;
    Vec scale = splat(scores.scale);
    Vec highest = splat(-INFINITY);
    if (scores.cap != 0) {
      const Vec cap = splat(scores.cap);
      scale = scale / cap;
      highest = change_scores(x, length, [&](Vec v, int64_t, int64_t) HWY_ATTR { return cap * tanh(v * scale); });
      scale = splat(1);
    } else if (scores.masks.empty()) {
      highest = change_scores(x, length, [&](Vec v, int64_t, int64_t) HWY_ATTR { return v * scale; });
    }
    for (const ScoreMask& mask : scores.masks) {
      highest = apply_mask(mask, row * mask.row_stride + (mask.is_scalar ? 0 : seen.first), scale, x, length);
      scale = splat(1);
    }
    weights[row].highest = hn::GetLane(hn::MaxOfLanes(kFloats, highest));
  }
}

void weigh_scores(const Scores& scores, RowWeights* weights) {
  for (int64_t row = 0; row < scores.rows; ++row) {
    const Seen seen(scores, row);
    float* const x = scores.data + row * scores.stride;
    const Vec highest = splat(weights[row].highest == -INFINITY ? 0 : weights[row].highest);
    Vec total = splat(0);
    // The exponential is one long chain of steps, so the compiler gets several to interleave.
    constexpr int kWays = 4;
    int64_t i = seen.first;
    for (; i + kWays * kLanes <= seen.last; i += kWays * kLanes) {
      Vec some[kWays];
      REDPOLL_UNROLL
      for (int j = 0; j < kWays; ++j) some[j] = exp_of_nonpositive(load(x + i + j * kLanes) - highest);
      REDPOLL_UNROLL
      for (int j = 0; j < kWays; ++j) store(some[j], x + i + j * kLanes);
      total = total + ((some[0] + some[1]) + (some[2] + some[3]));
    }
    for (; i < seen.last; i += kLanes) {
      const Vec weight = exp_of_nonpositive(load(x + i) - highest);
      store(weight, x + i);
      total = total + weight;
    }
    weights[row].total = sum_of_lanes(total);
    std::fill(x, x + seen.first, 0.0F);
    std::fill(x + seen.last, x + scores.length, 0.0F);
  }
}

void apply_shares(Rows<const float> x, const float* shares, int64_t rows, int64_t length, Rows<float> y) {
  for (int64_t row = 0; row < rows; ++row, x.data += x.stride, y.data += y.stride) {
    const Vec share = splat(shares[row]);
    const auto is_zero = hn::Eq(share, splat(0));
    for_each_vector(length, [&](int64_t i, auto n) HWY_ATTR {
      store(hn::IfThenZeroElse(is_zero, load(x.data + i, n) * share), y.data + i, n);
    });
  }
}

void join_weighted(RowWeights part, const float* sums, int64_t length, RowWeights& whole, float* whole_sums) {
  const bool is_higher = part.highest > whole.highest;
  const float lower = is_higher ? whole.highest : part.highest;
  whole.highest = is_higher ? part.highest : whole.highest;
  const Vec shrinkage = exp_of_nonpositive(splat(lower == -INFINITY ? lower : lower - whole.highest));
  const Vec before = is_higher ? shrinkage : splat(1);
  const Vec now = is_higher ? splat(1) : shrinkage;
  whole.total = whole.total * hn::GetLane(before) + part.total * hn::GetLane(now);
  for_each_vector(length, [&](int64_t i, auto n) HWY_ATTR {
    store(hn::MulAdd(load(sums + i, n), now, load(whole_sums + i, n) * before), whole_sums + i, n);
  });
}

void rotary(const Angles& angles, const float* x, float* y) {
  const float* const cosines = angles.cosines;
  const float* const sines = angles.sines;
  const int64_t pairs = angles.pairs;
  if (!angles.are_neighbours) {
    const int64_t second = angles.second;
    return for_each_vector(pairs, [&](int64_t i, auto n) HWY_ATTR {
      const Vec a = load(x + i, n);
      const Vec b = load(x + pairs + i, n);
      store(hn::NegMulAdd(b, load(sines + i, n), a * load(cosines + i, n)), y + i, n);
      store(hn::MulAdd(a, load(sines + second + i, n), b * load(cosines + second + i, n)), y + pairs + i, n);
    });
  }
  int64_t i = 0;
  for (; i + kLanes <= pairs; i += kLanes) {
    Vec a;
    Vec b;
    hn::LoadInterleaved2(kFloats, x + 2 * i, a, b);
    hn::StoreInterleaved2(hn::NegMulAdd(b, load(sines + i), a * load(cosines + i)),
                          hn::MulAdd(a, load(sines + i), b * load(cosines + i)), kFloats, y + 2 * i);
  }
  for (; i < pairs; ++i) {
    y[2 * i] = x[2 * i] * cosines[i] - x[2 * i + 1] * sines[i];
    y[2 * i + 1] = x[2 * i + 1] * cosines[i] + x[2 * i] * sines[i];
  }
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
