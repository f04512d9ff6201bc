// Each rewrite happens where it should, keeps the results, and stays away where it would change them.
#include <cmath>
#include <random>

#include "harness.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/resize.hpp"

namespace redpoll::test {
namespace {

using Steps = std::vector<std::string>;

Value* weights(Builder& b, const Sizes& shape, unsigned seed = 0) {
  return b.constant(random_tensor(shape, seed, DType::kFloat32, 0.1, 1));
}

// As a channels-first front end builds it.
Value* planar_conv(Builder& b, Value* x, int64_t taps = 1) {
  Window window({taps, taps});
  window.pad_begin = window.pad_end = Shape(2, taps / 2);
  return to_channels_first(b, conv(b, to_channels_last(b, x), weights(b, {4, taps, taps, 4}), nullptr, window));
}

TEST(Passes, ConstantsFoldAway) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        return mul(b, x[0], unary(b, UnaryKind::kSin, transpose(b, weights(b, {90, 90}), {1, 0})));
      },
      {random_tensor({90, 90})}, 1e-6, {"Chain"});
}

TEST(Passes, AResidualBlockIsTwoStepsBetweenItsTransposes) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        const auto batch_norm = [&](Value* y) {
          return add(b, mul(b, sub(b, y, weights(b, {4, 1, 1}, 1)), weights(b, {4, 1, 1}, 2)),
                     weights(b, {4, 1, 1}, 3));
        };
        Value* first = relu(b, batch_norm(planar_conv(b, x[0])));
        return relu(b, add(b, batch_norm(planar_conv(b, first, 3)), first));
      },
      {random_tensor({2, 4, 5, 6})}, 1e-5, {"Transpose", "FusedConv", "FusedConv", "Transpose"});
}

TEST(Passes, TheLayoutLastsThroughConcatPadSliceAndPooling) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        Value* y = planar_conv(b, x[0]);
        y = slice_axis(
            b, pad(b, concat(b, {y, unary(b, UnaryKind::kNeg, y)}, 1), {0, 0, 1, 0}, {0, 0, 0, 2}, PadMode::kReflect),
            1, 2, 4);
        return flatten(b, reduce(b, ReduceKind::kMean, planar_conv(b, y), {2, 3}), 1);
      },
      {random_tensor({2, 4, 5, 6})}, 1e-5,
      {"Transpose", "FusedConv", "Chain", "Concat", "Pad", "Slice", "FusedConv", "Reduce"});
}

TEST(Passes, ASpeltOutLayerNormIsOneStep) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        Value* deviation = sub(b, x[0], reduce(b, ReduceKind::kMean, x[0], {-1}));
        Value* variance = reduce(b, ReduceKind::kMean, binary(b, BinaryKind::kPow, deviation, 2.0), {-1});
        return add(b, mul(b, div(b, deviation, unary(b, UnaryKind::kSqrt, add(b, variance, 1e-5))), weights(b, {19})),
                   weights(b, {19}, 1));
      },
      {random_tensor({2, 3, 19})}, 1e-5, {"Norm"});
}

TEST(Passes, ASpeltOutSoftmaxIsOneStep) {
  const auto spelt_out = [](bool logarithmic, int64_t sum_axis) {
    return [=](Builder& b, const Values& x) {
      Value* shifted = sub(b, x[0], reduce(b, ReduceKind::kMax, x[0], {-1}));
      Value* terms = unary(b, UnaryKind::kExp, shifted);
      Value* sum = reduce(b, ReduceKind::kSum, terms, {sum_axis});
      return logarithmic ? sub(b, shifted, unary(b, UnaryKind::kLog, sum)) : div(b, terms, sum);
    };
  };
  for (const bool logarithmic : {false, true}) {
    expect_matches_plain(spelt_out(logarithmic, -1), {random_tensor({2, 3, 19})}, 1e-5, {"Softmax"});
    expect_matches_plain(spelt_out(logarithmic, 1), {random_tensor({2, 3, 19})});
  }
}

TEST(Passes, SpeltOutActivationsJoinTheProduct) {
  using enum UnaryKind;
  const std::vector<std::function<Value*(Builder&, Value*)>> spellings{
      [](Builder& b, Value* x) { return mul(b, mul(b, x, add(b, unary(b, kErf, div(b, x, std::sqrt(2))), 1.0)), 0.5); },
      [](Builder& b, Value* x) {
        return mul(b, mul(b, x, 0.5), add(b, unary(b, kErf, mul(b, x, std::sqrt(0.5))), 1.0));
      },
      [](Builder& b, Value* x) {
        Value* cubic = mul(b, add(b, x, mul(b, binary(b, BinaryKind::kPow, x, 3.0), 0.044715)), 0.7978845608);
        return mul(b, mul(b, x, 0.5), add(b, unary(b, kTanh, cubic), 1.0));
      },
      [](Builder& b, Value* x) { return mul(b, unary(b, kSigmoid, x), x); },
      [](Builder& b, Value* x) {
        return div(b, mul(b, x, unary(b, {kClamp, 0, 6}, add(b, x, 3.0))), 6.0);
      }};
  for (const auto& spelling : spellings) {
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          return spelling(b, add(b, matmul(b, x[0], weights(b, {9, 21})), weights(b, {21})));
        },
        {random_tensor({5, 9})}, 1e-5, {"FusedMatMul"});
  }
}

TEST(Passes, ANearMissIsNotTakenForGelu) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        return mul(b, mul(b, x[0], add(b, unary(b, UnaryKind::kErf, div(b, x[0], 1.41)), 1.0)), 0.5);
      },
      {random_tensor({50})}, 2e-6);
}

TEST(Passes, AnAdditionThatWidensOrVariesByRowIsNoBias) {
  for (const Sizes& shape : {Sizes{3, 1, 7}, Sizes{5, 1}}) {
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          return add(b, matmul(b, x[0], weights(b, {9, 7})), weights(b, shape));
        },
        {random_tensor({5, 9})}, 1e-5, {"FusedMatMul", "Chain"});
  }
}

TEST(Passes, AValueWithTwoUsesKeepsItsOwnStep) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        Value* y = matmul(b, x[0], weights(b, {9, 7}));
        return sub(b, relu(b, y), mul(b, y, 3.0));
      },
      {random_tensor({5, 9})}, 1e-5, {"FusedMatMul", "Chain"});
}

TEST(Passes, ScalingByInfinityIsNotFolded) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        return mul(b, matmul(b, x[0], weights(b, {9, 7})), INFINITY);
      },
      {random_tensor({5, 9})});
}

TEST(Passes, SlicesThatAreJoinedAgainAreNotCopied) {
  const auto joined = [](const Sizes& order) {
    return [order](Builder& b, const Values& x) {
      const Values parts = split(b, x[0], 1, {2, 3, 4});
      Values chosen{x[0]};
      for (const int64_t i : order) chosen.push_back(parts[i]);
      return concat(b, chosen, 1);
    };
  };
  const Tensors inputs{random_tensor({5, 9})};
  expect_matches_plain(joined({0, 1, 2}), inputs, 0, {"Concat"});
  expect_matches_plain(joined({1, 2}), inputs, 0, {"Concat"});
  expect_matches_plain(joined({0, 2, 1}), inputs, 0, {"Concat"});
}

TEST(Passes, AnUpsampledImageIsMixedWhileItIsSmall) {
  using Filter = Interpolation::Filter;
  for (const Filter filter : {Filter::kNearest, Filter::kLinear, Filter::kCubic}) {
    for (const int place : {0, 1, 2}) {
      expect_matches_plain(
          [&](Builder& b, const Values& x) {
            Values parts{x[1], x[1]};
            parts.insert(parts.begin() + place, resize(b, resize(b, x[0], 2, 9, {filter}), 1, 8, {filter}));
            return relu(b, conv(b, concat(b, parts, -1), weights(b, {7, 1, 1, 11}), weights(b, {7}), Window({1, 1})));
          },
          {random_tensor({2, 4, 3, 5}), random_tensor({2, 8, 9, 3})}, 1e-5,
          {"Concat", "FusedConv", "Resize", "Resize", "FusedConv"});
    }
  }
}

TEST(Passes, RandomTransposesAndReshapesKeepEveryElementInPlace) {
  std::mt19937 engine(3);
  for (int round = 0; round < 150; ++round) {
    const auto seed = engine();
    expect_matches_plain(
        [seed](Builder& b, const Values& x) {
          std::mt19937 choices(seed);
          Value* y = x[0];
          for (int step = 0; step < 6; ++step) {
            Permutation order = identity_permutation(y->rank());
            std::ranges::shuffle(order, choices);
            Shape shape = y->shape();
            if (choices() % 2 == 0) std::swap(shape[order[0]], shape[order[1]]);
            shape[order[0]] = shape[order[0]] * std::exchange(shape[order[1]], 1);
            const std::array options{transpose(b, y, order), reshape(b, y, shape), reshape(b, y, x[0]->shape()),
                                     add(b, y, reduce(b, ReduceKind::kMax, y, {order[0]}))};
            y = options[choices() % options.size()];
          }
          return y;
        },
        {random_tensor({2, 1, 3, 4})}, 1e-6);
  }
}

}  // namespace
}  // namespace redpoll::test
