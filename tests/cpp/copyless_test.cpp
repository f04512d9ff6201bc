// Rewrites that spare a copy or a product, each with a near miss.
#include "harness.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::test {
namespace {

using Copyless = Seeded;
using Steps = std::vector<std::string>;

TEST_F(Copyless, ADetectorsBlockSplitsAndJoinsItsChannelsInPlace) {
  for (const int64_t width : {16, 12}) {
    const Tensor first = random({2 * width, 1, 1, 5});
    const Tensor bias = random({2 * width});
    const Tensor middle = random({width, 3, 3, width});
    const Tensor last = random({70, 1, 1, 3 * width});
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* both = unary(b, UnaryKind::kSilu, conv(b, x[0], b.constant(first), b.constant(bias), square(1)));
          Values parts = split_evenly(b, both, -1, 2);
          parts.push_back(add(b, conv(b, parts[1], b.constant(middle), nullptr, square(3)), parts[1]));
          return relu(b, conv(b, concat(b, parts, -1), b.constant(last), nullptr, square(1)));
        },
        {random({2, 5, 7, 5})}, 5e-5,
        width == 16 ? Steps{"FusedConv", "FusedConv", "FusedConv", "ConvOfParts"}
                    : Steps{"FusedConv", "Slice", "FusedConv", "Concat", "FusedConv"});
  }
}

TEST_F(Copyless, AShallowConvolutionWritesItsPlanes) {
  for (const int64_t channels : {1, 7, 8}) {
    const Tensor weights = random({channels == 1 ? 131 : 9, 3, 3, channels});
    const Tensor bias = random({weights.shape()[0]});
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* sums = add(b, conv(b, x[0], b.constant(weights), b.constant(bias), square(3)), x[1]);
          return transpose(b, unary(b, UnaryKind::kSilu, sums), {0, 3, 1, 2});
        },
        {random({2, 19, 31, channels}), random({2, 19, 31, weights.shape()[0]})}, 5e-5,
        channels < 8 ? Steps{"PlanarConv"} : Steps{"FusedConv", "Transpose"});
  }
}

TEST_F(Copyless, ChannelsThatSpreadOverPixelsAreTransposedTogether) {
  for (const DType dtype : {DType::kFloat32, DType::kUInt8, DType::kInt64}) {
    for (const int64_t factor : {2, 3}) {
      expect_matches_plain(
          [](Builder& b, const Values& x) {
            return transpose(b, x[0], {4, 0, 2, 1, 3});
          },
          {random_tensor({3, any({1, 5, 301}), 2, factor, any({4, 19})}, 1, dtype)}, 0);
    }
  }
}

TEST_F(Copyless, ConcatenationReadsThroughSlicesAndTransposes) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        return concat(b, {slice_axis(b, x[0], 1, 3, 6), transpose(b, x[1], {0, 2, 1}), slice_axis(b, x[0], 1, 0, 3)},
                      1);
      },
      {random({2, 9, 21}), random({2, 21, 18})}, 0, {"Concat"});
}

TEST_F(Copyless, WindowedAttentionTakesAMaskForEachWindow) {
  for (const int64_t batch : {1, 2}) {
    const Tensor bias = random({1, 3, 9, 9});
    const Tensor mask = random({1, 4, 1, 9, 9});
    const Tensor heads = random({batch * 4, 3, 9, 8});
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* scores = add(b, matmul(b, x[0], transpose_matrices(b, x[1])), b.constant(bias));
          Value* masked = add(b, reshape(b, scores, {batch, 4, 3, 9, 9}), b.constant(mask));
          return matmul(b, softmax(b, reshape(b, masked, scores->shape()), -1), x[1]);
        },
        {heads, random(heads.shape())}, 1e-5, {"FusedAttention"});
  }
}

TEST_F(Copyless, AProductOfOneHotRowsIsALookUp) {
  const Tensor table = random({7, 20});
  for (const double off : {0.0, 0.5}) {
    const Function function = [&](Builder& b, const Values& x) {
      Value* rows = one_hot(b, x[0], 7, -1, b.scalar(DType::kFloat32, 1), b.scalar(DType::kFloat32, off));
      return matmul(b, flatten(b, rows, 2), b.constant(table));
    };
    const Tensors inputs{integers({2, 3}, {0, 6, -1, 7, 3, 1e10})};
    expect_matches_plain(function, inputs);
    EXPECT_EQ(Compiled(function, inputs, Isa::kPortable).steps().back(), off == 0 ? "Gather" : "FusedMatMul");
  }
}

TEST_F(Copyless, WinogradsMethodOnVolumes) {
  int chosen = 0;
  for (int round = 0; round < 8; ++round) {
    Window window({any({1, 3, 3}), 3, 3});
    window.pad_begin = {any({0, window.size[0] - 1}), 1, any({0, 1})};
    window.pad_end = {window.size[0] / 2, any({0, 1}), 1};
    const int64_t channels = any({16, 19});
    const Tensor weights = weights_for(window, any({32, 37}), channels);
    const Function function = [&](Builder& b, const Values& x) {
      return unary(b, UnaryKind::kSoftsign, conv(b, x[0], b.constant(weights), nullptr, window));
    };
    const Tensors inputs{random({any({1, 2}), any({3, 5}), 8, 12, channels})};
    expect_matches_plain(function, inputs, 2e-4);
    chosen += Compiled(function, inputs, runnable_isas().back()).method(inputs).starts_with("winograd") ? 1 : 0;
  }
  EXPECT_GE(chosen, 4);
}

Scaling scaling(Builder& b, double scale, double zero) {
  return {b.scalar(DType::kFloat32, scale), b.scalar(DType::kUInt8, zero)};
}

TEST_F(Copyless, AQuantizedSiluIsOneTableAndItsConcatenationIsOfBytes) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        const auto rounded = [&](Value* real, const Scaling& to) { return dequantize(b, quantize(b, real, to), to); };
        Value* real = dequantize(b, x[0], scaling(b, 0.05, 120));
        Value* silu = mul(b, real, rounded(unary(b, UnaryKind::kSigmoid, real), scaling(b, 1 / 256.0, 0)));
        const Scaling last = scaling(b, 0.04, 9);
        return quantize(b, concat(b, {rounded(silu, scaling(b, 0.03, 10)), dequantize(b, x[0], last)}, 1), last);
      },
      {random_tensor({7, 301}, 1, DType::kUInt8)}, 0, {"LookUp", "Concat"});
}

TEST_F(Copyless, AProductOfQuantizedActivationsOfAnyDepthIsOneOfBytes) {
  const Function function = [](Builder& b, const Values& x) {
    return matmul(b, dequantize(b, x[0], scaling(b, 1, 3)),
                  transpose_matrices(b, dequantize(b, x[1], scaling(b, 1, 2))));
  };
  for (const int64_t depth : {1, 37, 70001}) {
    const Tensors inputs{random_tensor({2, 3, depth}, 1, DType::kUInt8, 200, 255),
                         random_tensor({1, 5, depth}, 2, DType::kUInt8, 200, 255)};
    for (const Isa isa : runnable_isas()) {
      const Compiled fast(function, inputs, isa, {2});
      EXPECT_TRUE(is_close(fast(inputs), evaluate(function, inputs), 0));
      EXPECT_EQ(std::ranges::count(fast.steps(), "IntegerProduct"), 1);
    }
  }
}

}  // namespace
}  // namespace redpoll::test
