// The CPU backend's kernels for several operators at once, and Winograd's method, against the plain evaluation.
#include <cmath>

#include "backends/cpu/conv/bands.hpp"
#include "harness.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"

namespace redpoll::test {
namespace {

using FusedKernels = Seeded;

TEST_F(FusedKernels, WinogradOfBothSizes) {
  std::set<std::string> methods;
  for (int round = 0; round < 24; ++round) {
    const int64_t channels = any({17, 32, 40});
    const Tensor weights = random({any({23, 64, 70}), 3, 3, channels});
    Window window = square(3);
    window.pad_begin = {any({0, 1, 2}), any({0, 1})};
    const Tensors inputs{
        random({any({1, 2}), round % 2 == 0 ? 6 : any({9, 12}), round % 6 == 1 ? 67 : any({6, 11}), channels}),
        random({weights.shape()[0]})};
    const auto kind =
        static_cast<UnaryKind>(any({static_cast<int>(UnaryKind::kClamp), static_cast<int>(UnaryKind::kSilu)}));
    const Function function = [&](Builder& b, const Values& x) {
      Value* y = conv(b, x[0], b.constant(weights), x[1], window);
      if (round % 3 == 0) y = add(b, y, b.constant(random_tensor(constant_extents(y->shape()).to_vector())));
      return unary(b, {kind, -9, 9}, y);
    };
    expect_matches_plain(function, inputs, 1e-4, {"FusedConv"});
    methods.insert(Compiled(function, inputs, runnable_isas().back()).method(inputs));
  }
  EXPECT_TRUE(methods.contains("winograd 2") && methods.contains("winograd 4"));
}

TEST_F(FusedKernels, DepthwiseRowsInStacks) {
  for (int round = 0; round < 60; ++round) {
    Window window({3, 3});
    window.pad_begin = {any({0, 1, 2}), any({0, 1, 2})};
    window.pad_end = {any({0, 1, 2}), any({0, 1, 2})};
    const auto extent = [&](int axis) {
      return std::max(any({1, 2, 5, 12}), 3 - window.pad_begin[axis].constant() - window.pad_end[axis].constant());
    };
    const int64_t channels = any({2, 16, 37});
    const Tensor weights = weights_for(window, channels, 1);
    const UnaryFunction function{round % 2 == 0 ? UnaryKind::kClamp : UnaryKind::kSilu, -1, 2};
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* y = conv(b, x[0], b.constant(weights), x[1], window, channels);
          if (round % 3 == 0) y = add(b, y, b.constant(random_tensor(constant_extents(y->shape()).to_vector())));
          return unary(b, function, y);
        },
        {random({any({1, 2}), extent(0), extent(1), channels}), random({channels})}, 1e-5, {"FusedConv"});
  }
}

TEST_F(FusedKernels, BottlenecksOverSeveralBands) {
  for (int round = 0; round < 16; ++round) {
    const int64_t wide = any({7, 32, 50});
    const bool expands = round % 4 != 0;
    const bool projects = round % 4 != 1;
    const int64_t stride = any({1, 2});
    const Tensor first = random({wide, round % 8 == 2 ? 3 : 1, round % 8 == 2 ? 3 : 1, 3});
    const Tensor taps = random(any({0, 1}) == 0 ? Sizes{wide, 3, 3, 1} : Sizes{wide, 5, 5, 1});
    const Function function = [&](Builder& b, const Values& x) {
      const Window window = square(first.shape()[1], round == 10 ? 2 : 1);
      Value* y = expands ? unary(b, UnaryKind::kSilu, conv(b, x[0], b.constant(first), x[1], window)) : x[0];
      y = relu(b, conv(b, y, b.constant(taps), x[1], square(taps.shape()[1], stride), wide));
      if (!projects) return y;
      y = conv(b, y, b.constant(random_tensor({x[0]->dim(3).constant(), 1, 1, wide})), nullptr, square(1));
      return y->shape() == x[0]->shape() ? add(b, y, x[0]) : y;
    };
    // The first few are large enough for several bands.
    const Tensors inputs{random({round < 4 ? 1 : 2, round < 4 ? 37 : any({1, 6}),
                                 round < 4 ? 4000 / wide : any({1, 13}), expands ? 3 : wide}),
                         random({wide})};
    const Tensor want = Compiled(function, inputs, std::nullopt)(inputs);
    for (const Isa isa : runnable_isas()) {
      const Compiled fast(function, inputs, isa, {1, 2}, 1 + round % 3);
      EXPECT_EQ(fast.steps()[0], "Bottleneck");
      EXPECT_TRUE(is_close(fast(inputs), want, 5e-5)) << name_of(isa) << " " << round;
    }
  }
}

// With a pool of one, a thread goes on from each run to the next. With more, some runs start afresh.
TEST_F(FusedKernels, BandsGroupTheirRowsAlikeWhoeverRunsThem) {
  for (const int64_t taps : {3, 17}) {
    DimValues no_symbols;
    const Extents shape{2, 57, 100, 64};
    const cpu::Sliding sliding(square(taps), no_symbols, shape, shape);
    const auto groups_with = [&](int workers) {
      ThreadPool pool(workers);
      const cpu::Bands bands(sliding, Threads(3, &pool));
      std::vector<float> scratch(bands.scratch_size());
      std::array<std::set<std::pair<int64_t, int64_t>>, 3> groups;
      bands.run(
          scratch.data(), [&](const cpu::Bands::Band& band) { groups[band.thread].emplace(band.first, band.count); },
          [](const auto&, const auto&) {}, [](const auto&) {});
      for (auto& others : std::span(groups).subspan(1)) groups[0].merge(others);
      return groups[0];
    };
    EXPECT_EQ(groups_with(1), groups_with(3));
  }
}

TEST_F(FusedKernels, MaxPoolingOnBands) {
  for (int round = 0; round < 8; ++round) {
    const int64_t wide = any({7, 32});
    const Window window = square(any({2, 3}), any({1, 2, 2}));
    const Function function = [&](Builder& b, const Values& x) {
      Value* y = conv(b, x[0], b.constant(random_tensor({wide, 3, 3, 3})), nullptr, square(3));
      y = pool(b, PoolKind::kMax, relu(b, y), window);
      return round % 2 == 0 ? y : conv(b, y, b.constant(random_tensor({5, 1, 1, wide})), nullptr, square(1));
    };
    const Tensors inputs{random({round < 2 ? 1 : 2, round < 2 ? 37 : 5, round < 2 ? 4000 / wide : any({2, 23}), 3})};
    const Tensor want = Compiled(function, inputs, std::nullopt)(inputs);
    for (const Isa isa : runnable_isas()) {
      const Compiled fast(function, inputs, isa, {1, 2}, 1 + round % 3);
      EXPECT_EQ(fast.steps(), std::vector<std::string>{"Bottleneck"});
      EXPECT_TRUE(is_close(fast(inputs), want, 5e-5)) << name_of(isa) << " " << round;
    }
  }
}

TEST_F(FusedKernels, LeakyRectifiersInTheTile) {
  for (int round = 0; round < 12; ++round) {
    const int64_t filters = any({5, 16, 70});
    const int64_t taps = any({1, 3});
    const Tensor slopes = random({round % 3 == 0 ? 1 : filters});
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* y = conv(b, x[0], b.constant(random_tensor({filters, taps, taps, 32})), nullptr, square(taps));
          y = add(b, y, x[1]);
          return round % 4 == 0 ? unary(b, {UnaryKind::kLeakyRelu, 0.1F}, y)
                                : binary(b, BinaryKind::kPRelu, y, b.constant(slopes));
        },
        {random({1, 9, 11, 32}), random({1, 9, 11, filters})}, 1e-4, {"FusedConv"});
  }
}

TEST_F(FusedKernels, SlopesThatVaryByPixelStayApart) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        Value* y = conv(b, x[0], b.constant(random_tensor({4, 1, 1, 4})), nullptr, square(1));
        return binary(b, BinaryKind::kPRelu, y, b.constant(random_tensor({4, 1})));
      },
      {random({1, 4, 4, 4})}, 1e-5, {"FusedConv", "Chain"});
}

TEST_F(FusedKernels, GatesGoIntoTheWeights) {
  for (int round = 0; round < 12; ++round) {
    const int64_t channels = any({3, 40, 530});
    const int64_t filters = any({5, 16, 70});
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* gated = round % 2 == 0 ? mul(b, x[0], x[1]) : mul(b, x[1], x[0]);
          Value* y = conv(b, gated, b.constant(random_tensor({filters, 1, 1, channels})),
                          b.constant(random_tensor({filters})), square(1));
          return round % 3 == 0 ? y : relu(b, add(b, y, x[2]));
        },
        {random({2, 7, 11, channels}), random({any({1, 2}), 1, 1, channels}), random({2, 7, 11, filters})}, 5e-5,
        {"GatedConv"});
  }
}

TEST_F(FusedKernels, ConvolutionsWriteIntoTheirConcatenation) {
  for (int round = 0; round < 8; ++round) {
    const Sizes filters{any({1, 16, 70}), any({23, 64})};
    const UnaryFunction activation{round % 2 == 0 ? UnaryKind::kClamp : UnaryKind::kSilu, 0, 6};
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          const auto branch = [&](int64_t count, int64_t taps) {
            return unary(b, activation,
                         conv(b, x[0], b.constant(random_tensor({count, taps, taps, 32})),
                              b.constant(random_tensor({count})), square(taps)));
          };
          return concat(b, {branch(filters[0], 1), x[0], branch(filters[1], 3)}, -1);
        },
        {random({any({1, 2}), any({2, 9}), 11, 32})}, 1e-4, {"JoinedConvs"});
  }
}

// The plain evaluation of operands that are already rounded gives what the kernels should.
TEST_F(FusedKernels, ProductsOfBFloats) {
  for (int round = 0; round < 16; ++round) {
    const bool is_conv = round % 2 == 0;
    const Window window = random_window(static_cast<int>(any({1, 2})));
    const int64_t channels = is_conv ? any({2, 6, 34}) : any({2, 34, 1100});
    const int64_t columns = any({32, 37, 70});
    const Tensor weights = is_conv ? weights_for(window, columns, channels) : random({channels, columns});
    const Tensors inputs{is_conv ? image_for(window, channels) : random({2, any({1, 7}), channels})};
    const auto function = [&](bool rounds) {
      return [&, rounds](Builder& b, const Values& x) {
        const auto operand = [&](Value* value) {
          return rounds ? cast(b, explicit_cast(b, value, DType::kBFloat16), DType::kFloat32) : value;
        };
        Value* y = is_conv ? conv(b, operand(x[0]), operand(b.constant(weights)), nullptr, window)
                           : matmul(b, operand(x[0]), operand(b.constant(weights)));
        return unary(b, UnaryKind::kSoftsign, add(b, y, b.constant(random_tensor({columns}))));
      };
    };
    const Tensor want = Compiled(function(true), inputs, std::nullopt)(inputs);
    for (const Isa isa : runnable_isas()) {
      if (isa != Isa::kPortable && !multiplies_bfloats(isa)) continue;
      const Compiled fast(function(false), inputs, isa, {}, 1 + round % 3, true);
      EXPECT_EQ(fast.method(inputs), "bfloat16");
      EXPECT_TRUE(is_close(fast(inputs), want, 1e-4)) << name_of(isa) << " " << round;
    }
  }
}

TEST_F(FusedKernels, AttentionReadsPackedHeadsInPlace) {
  for (int round = 0; round < 24; ++round) {
    const int64_t length = any({2, 7, 16, 33, 110});
    const Tensor mask = random({any({1, 2}), 1, any({1, length}), any({1, length})});
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* heads = transpose(b, x[0], {2, 0, 3, 1, 4});
          Value* scores = matmul(b, mul(b, pick(b, heads, 0, 0), 0.5), transpose_matrices(b, pick(b, heads, 0, 1)));
          if (round % 2 == 0) scores = div(b, scores, 0.3);
          if (round % 3 != 0) scores = add(b, x[1], scores);
          return transpose(b, matmul(b, softmax(b, scores, -1), pick(b, heads, 0, 2)), {0, 2, 1, 3});
        },
        {random({2, length, 3, any({2, 3}), any({5, 32, 70})}), mask}, 5e-5, {"FusedAttention"});
  }
}

TEST_F(FusedKernels, AttentionWithARowThatSeesNothing) {
  for (const bool clears : {false, true}) {
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* weights = softmax(b, add(b, matmul(b, x[0], x[1]), x[2]), -1);
          if (clears)
            weights = select(b, unary(b, UnaryKind::kNot, binary(b, BinaryKind::kEqual, weights, weights)),
                             b.scalar(DType::kFloat32, 0), weights);
          return matmul(b, weights, x[0]);
        },
        {random({2, 3}), random({3, 2}), floats({2, 2}, {0, -INFINITY, -INFINITY, -INFINITY})}, 1e-5,
        {"FusedAttention"});
  }
}

TEST_F(FusedKernels, AttentionOnNewShapesAndNoKeys) {
  const Function function = [](Builder& b, const Values& x) {
    return matmul(b, softmax(b, add(b, matmul(b, x[0], transpose_matrices(b, x[1])), x[2]), -1), x[1]);
  };
  const Compiled plan(function, {random({1, 1, 8}), random({1, 1, 8}), random({1, 1})}, choose_isa(), {0, 1}, 3);
  for (const Sizes& size : {Sizes{3, 1, 50, 9, 50}, Sizes{1, 4, 1, 20, 6}, Sizes{2, 2, 5, 0, 1}}) {
    const Tensors inputs{random({size[0], size[2], 8}), random({size[1], size[3], 8}), random({size[4], size[3]})};
    EXPECT_TRUE(is_close(plan(inputs), evaluate(function, inputs), 1e-5));
  }
}

}  // namespace
}  // namespace redpoll::test
