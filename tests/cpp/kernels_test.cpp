// Every fast kernel against the plain evaluation, at sizes around the widths of vectors, tiles and blocks.
#include <cmath>
#include <numeric>

#include "harness.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/recurrent.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/resize.hpp"

namespace redpoll::test {
namespace {

using Microkernels = Seeded;

// Over many orders of magnitude, with the values at which functions go wrong.
Tensor hard_numbers() {
  std::vector<double> values{0,    -0.0, NAN, INFINITY, -INFINITY, 0.5,   -0.5,    1.5,  2.5,
                             88.5, 89,   -87, -104,     3e38,      -3e38, 8388609, -1e10};
  for (int step = -200; step <= 200; ++step)
    values.insert(values.end(), {step / 23.0, std::pow(1.2, step), -std::pow(1.2, step)});
  return floats({std::ssize(values)}, values);
}

TEST_F(Microkernels, UnaryFunctionsAreRightElementByElement) {
  const Tensor x = hard_numbers();
  for (int i = 0; i <= static_cast<int>(UnaryKind::kThreshold); ++i) {
    const UnaryFunction f{static_cast<UnaryKind>(i), 0.25F, 0.75F};
    if (f.kind == UnaryKind::kNot) continue;
    const Function function = [f](Builder& b, const Values& in) { return unary(b, f, in[0]); };
    const std::vector<double> want = values_of(evaluate(function, {x}));
    for (const Way& way : ways()) {
      const std::vector<double> got = values_of(Compiled(function, {x}, way)({x}));
      for (size_t at = 0; at < got.size(); ++at) {
        // These are sums of terms of about 1, so their error is absolute.
        const bool is_sum = f.kind >= UnaryKind::kGelu && f.kind != UnaryKind::kElu;
        const double allowed = 1e-6 * std::abs(want[at]) +
                               (is_sum || f.kind == UnaryKind::kSin || f.kind == UnaryKind::kCos ? 5e-7 : 1e-35);
        const bool agrees = got[at] == want[at] || (std::isnan(got[at]) && std::isnan(want[at])) ||
                            std::abs(got[at] - want[at]) <= allowed;
        ASSERT_TRUE(agrees) << way.name() << ": function " << i << " of " << values_of(x)[at] << " is " << got[at]
                            << ", want " << want[at];
      }
    }
  }
}

TEST_F(Microkernels, EveryFloat16WidensExactly) {
  Tensor halves(DType::kFloat16, {1 << 16});
  std::iota(static_cast<std::uint16_t*>(halves.data()), static_cast<std::uint16_t*>(halves.data()) + halves.size(), 0);
  const Function function = [](Builder& b, const Values& x) { return cast(b, x[0], DType::kFloat32); };
  EXPECT_TRUE(is_close(evaluate(function, {halves}), floats(halves.shape(), values_of(halves)), 0));
  expect_matches_plain(function, {halves}, 0);
}

TEST_F(Microkernels, BinaryFunctionsKeepSpecialValues) {
  const std::vector<double> values{0, 1, -1, 2.5, -3, NAN, INFINITY, -INFINITY, 0.5};
  for (const BinaryKind kind :
       {BinaryKind::kAdd, BinaryKind::kSub, BinaryKind::kMul, BinaryKind::kDiv, BinaryKind::kPow, BinaryKind::kMin,
        BinaryKind::kMax, BinaryKind::kFloorMod, BinaryKind::kTruncMod, BinaryKind::kPRelu, BinaryKind::kEqual,
        BinaryKind::kLess, BinaryKind::kLessEqual}) {
    expect_matches_plain([=](Builder& b, const Values& x) { return binary(b, kind, x[0], x[1]); },
                         {floats({9, 1}, values), floats({9}, values)}, 1e-6);
  }
}

TEST_F(Microkernels, ChainsBroadcastEveryWay) {
  for (int round = 0; round < 60; ++round) {
    const Sizes full{any({1, 3}), any({1, 5, 70}), any({1, 3, 17, 130, 1100})};
    Tensors inputs{random(full)};
    while (inputs.size() < 3) inputs.push_back(random({any({1, full[0]}), any({1, full[1]}), any({1, full[2]})}));
    expect_matches_plain(
        [](Builder& b, const Values& x) {
          Value* product = mul(b, x[1], x[0]);
          return sub(b, x[2], mul(b, unary(b, UnaryKind::kTanh, product), x[0]));
        },
        inputs, 1e-5, {"Chain"});
  }
}

TEST_F(Microkernels, SelectCastAndCompareOnOtherTypes) {
  for (const DType dtype : {DType::kFloat32, DType::kInt64, DType::kInt32, DType::kUInt8, DType::kFloat16}) {
    for (int round = 0; round < 6; ++round) {
      const int64_t columns = any({1, 7, 300});
      const Tensors inputs{random_tensor({5, any({1, columns})}, 1, dtype, 0, 9),
                           random_tensor({any({1, 5}), columns}, 2, dtype, 1, 9)};
      expect_matches_plain(
          [](Builder& b, const Values& x) {
            Value* condition =
                binary(b, BinaryKind::kAnd, binary(b, BinaryKind::kLess, x[0], x[1]), cast(b, x[0], DType::kBool));
            return cast(b, cast(b, select(b, condition, x[0], add(b, x[0], x[1])), DType::kFloat32), DType::kInt64);
          },
          inputs, 0);
    }
  }
}

TEST_F(Microkernels, MatMul) {
  for (int round = 0; round < 80; ++round) {
    const int64_t rows = any({1, 2, 5, 6, 7, 13, 50});
    const int64_t depth = any({0, 1, 3, 16, 37, rows < 10 ? 1100 : 70});
    const int64_t columns = any({1, 7, 16, 17, 63, 64, 65, 130});
    const Tensor weights = random({depth, columns});
    const Tensor bias = random({columns});
    const bool is_constant = any({0, 1}) == 1;
    const auto kind =
        static_cast<UnaryKind>(any({static_cast<int>(UnaryKind::kClamp), static_cast<int>(UnaryKind::kGelu)}));
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* sums = add(b, matmul(b, x[0], is_constant ? b.constant(weights) : x[1]), b.constant(bias));
          return unary(b, {kind, -2, 2}, add(b, sums, x[2]));
        },
        {random({2, rows, depth}), weights, random({2, rows, columns})}, 5e-5, {"FusedMatMul"});
  }
}

TEST_F(Microkernels, MatMulOfManyRowsOrLargeWeights) {
  for (const Sizes& size : {Sizes{800, 9, 20}, Sizes{7, 600, 520}}) {
    const Tensor weights = random({size[2], size[1]});
    expect_matches_plain(
        [&](Builder& b, const Values& x) { return matmul(b, x[0], transpose_matrices(b, b.constant(weights))); },
        {random({size[0], size[1]})}, 2e-5);
  }
}

TEST_F(Microkernels, BatchedMatMulReadsAndWritesTransposedOperandsInPlace) {
  for (int round = 0; round < 20; ++round) {
    const int64_t heads = any({2, 3, 7});
    const int64_t depth = any({2, 8, 33});
    expect_matches_plain(
        [](Builder& b, const Values& x) {
          return transpose(b, matmul(b, transpose(b, x[0], {0, 2, 1, 3}), transpose(b, x[1], {0, 2, 3, 1})),
                           {0, 2, 1, 3});
        },
        {random({2, any({2, 5, 19}), heads, depth}), random({any({1, 2}), any({2, 9, 70}), heads, depth})}, 1e-5,
        {"FusedMatMul"});
  }
}

TEST_F(Microkernels, Convolution) {
  for (int round = 0; round < 70; ++round) {
    const Window window = random_window(static_cast<int>(any({1, 2, 2, 2, 3})));
    const int64_t groups = any({1, 1, 2});
    const int64_t depth = any({1, 3, 9});
    const Tensor weights = weights_for(window, groups * any({2, 5, 17, 66}), depth);
    const Tensor bias = random({weights.shape()[0]});
    const bool is_constant = any({0, 1, 1}) == 1;
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          return relu(b, conv(b, x[0], is_constant ? b.constant(weights) : x[1], b.constant(bias), window, groups));
        },
        {image_for(window, groups * depth), weights}, 5e-5);
  }
}

TEST_F(Microkernels, DepthwiseConvolution) {
  for (int round = 0; round < 80; ++round) {
    const Window window = random_window(static_cast<int>(any({1, 2, 2, 3})));
    const int64_t channels = any({1, 2, 7, 16, 35, round < 8 ? 150 : 4});
    const Tensor weights = weights_for(window, channels, 1);
    const auto kind =
        static_cast<UnaryKind>(any({static_cast<int>(UnaryKind::kClamp), static_cast<int>(UnaryKind::kSilu)}));
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          return unary(b, {kind, -1, 1}, conv(b, x[0], b.constant(weights), x[1], window, channels));
        },
        {image_for(window, channels), random({channels})}, 2e-5, {"FusedConv"});
  }
}

TEST_F(Microkernels, Pooling) {
  for (int round = 0; round < 60; ++round) {
    const Window window = random_window(static_cast<int>(any({1, 2, 2, 3})));
    const auto kind =
        std::array{PoolKind::kMax, PoolKind::kSum, PoolKind::kMean, PoolKind::kMeanWithPadding}[round % 4];
    const bool round_up = any({0, 1}) == 1;
    expect_matches_plain([&](Builder& b, const Values& x) { return pool(b, kind, x[0], window, round_up); },
                         {image_for(window, any({1, 7, 16, 35, round < 8 ? 150 : 4}))});
  }
}

TEST_F(Microkernels, Reductions) {
  for (int round = 0; round < 60; ++round) {
    const auto kind = static_cast<ReduceKind>(round % 5);
    const Tensor x =
        random_tensor({any({1, 3}), any({0, 2, 9, 300}), any({1, 5, 16, 70})}, round, DType::kFloat32, 0.99, 1.01);
    const Sizes axes{any({0, 1, 2}), any({0, 1, 2})};
    expect_matches_plain([&](Builder& b, const Values& in) { return reduce(b, kind, in[0], axes); }, {x}, 1e-4);
  }
  expect_matches_plain([](Builder& b, const Values& x) { return reduce(b, ReduceKind::kMax, x[0], {1}); },
                       {floats({2, 2}, {1, NAN, 3, 2})});
}

TEST_F(Microkernels, Softmax) {
  for (int round = 0; round < 40; ++round) {
    const Tensor x =
        random_tensor({any({1, 3, 50}), any({1, 6}), any({1, 2, 5, 16, 33, 1030})}, round, DType::kFloat32, 90, 110);
    const int64_t axis = any({0, 1, 2, 2});
    expect_matches_plain([&](Builder& b, const Values& in) { return softmax(b, in[0], axis, round % 2 == 0); }, {x});
  }
  expect_matches_plain([](Builder& b, const Values& x) { return softmax(b, x[0], 1); },
                       {floats({3, 2}, {-INFINITY, 1, -INFINITY, -INFINITY, NAN, 0})});
}

TEST_F(Microkernels, NormsHoldUpUnderALargeMean) {
  for (int round = 0; round < 30; ++round) {
    const int64_t length = any({2, 5, 16, 33, 384, 4200});
    const Tensor scale = random({length});
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          return add(b, mul(b, norm(b, x[0], -1, 1e-5F, round % 3 != 0), b.constant(scale)), b.constant(scale));
        },
        {random_tensor({any({1, 9}), length}, round, DType::kFloat32, 999, 1001)}, 2e-5, {"Norm"});
  }
}

TEST_F(Microkernels, StridedCopyAgreesWithIndexing) {
  for (int round = 0; round < 60; ++round) {
    const DType dtype = std::array{DType::kFloat32, DType::kUInt8, DType::kInt16, DType::kFloat64}[round % 4];
    const Tensor x = random_tensor({any({1, 2, 3, 5}), any({1, 3, 4, 67}), any({1, 2, 3, 18, 130})}, round, dtype);
    Permutation order{0, 1, 2};
    for (int64_t turns = any({1, 2, 3, 4, 5}); turns > 0; --turns) std::ranges::next_permutation(order);
    const Function function = [&](Builder& b, const Values& in) { return transpose(b, in[0], order); };

    const Extents shape = permuted(Extents(x.shape()), order);
    const Extents strides = permuted(dense_strides(Extents(x.shape())), order);
    std::vector<double> want(x.size());
    for (int64_t i = 0; i < std::ssize(want); ++i) want[i] = TensorRef(x).get<double>(dot(unravel(i, shape), strides));
    EXPECT_EQ(values_of(evaluate(function, {x})), want);
    expect_matches_plain(function, {x}, 0);
  }
}

TEST_F(Microkernels, Resize) {
  for (int round = 0; round < 84; ++round) {
    const Interpolation how{.filter = static_cast<Interpolation::Filter>(round % 3),
                            .coordinates = static_cast<Interpolation::Coordinates>(round % 7),
                            .excludes_outside = round % 5 == 0,
                            .antialias = round % 4 == 0,
                            .outside = 3};
    const int64_t length = any({1, 4, 11, 50});
    expect_matches_plain([&](Builder& b, const Values& x) { return resize(b, x[0], 1, length, how, nullptr, x[1]); },
                         {random({any({1, 30}), any({1, 7, 24}), any({1, 3, 37})}), floats({2}, {-0.1, 0.9})});
  }
}

TEST_F(Microkernels, RecurrentCells) {
  for (int round = 0; round < 48; ++round) {
    const Cell cell{.kind = static_cast<Cell::Kind>(round % 3),
                    .clip = any({0, 1, 1}) == 1 ? INFINITY : 0.7F,
                    .resets_product = any({0, 1}) == 1,
                    .couples_gates = any({0, 0, 1}) == 1,
                    .reverse = any({0, 1}) == 1,
                    .rounds_state = round % 4 == 3};
    const int64_t steps = any({1, 4});
    const int64_t batch = any({1, 3, 8});
    const int64_t width = any({1, 5, 16, 35});
    const Tensor weights = random_tensor({cell.gates() * width, width}, round, DType::kFloat32, -0.3, 0.3);
    const bool has_extra = cell.kind != Cell::Kind::kPlain && any({0, 1}) == 1;
    const bool is_ragged = any({0, 1}) == 1;
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          const Values y = recurrent(
              b, cell, {x[0], b.constant(weights), x[1], x[2], is_ragged ? x[3] : nullptr, has_extra ? x[4] : nullptr});
          return concat(b, {y[0], stack(b, {y[1], y[2]}, 0)}, 0);
        },
        {random({steps, batch, cell.gates() * width}), random({batch, width}), random({batch, width}),
         random_tensor({batch}, round, DType::kInt32, 0, static_cast<double>(steps)),
         random({width * (cell.kind == Cell::Kind::kLstm ? 3 : 1)})},
        2e-5);
  }
}

TEST_F(Microkernels, HalfPrecisionRoundsOnce) {
  expect_matches_plain([](Builder& b, const Values& x) { return matmul(b, x[0], x[1]); },
                       {random_tensor({5, 300}, 1, DType::kFloat16), random_tensor({300, 7}, 2, DType::kFloat16)},
                       1e-3);
}

}  // namespace
}  // namespace redpoll::test
