// Quantized operators: the same bits on every instruction set, and within a step of their meaning in floats.
#include <cmath>

#include "backends/cpu/microkernels/microkernels.hpp"
#include "harness.hpp"
#include "ops/composite/conv_transpose.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "passes/passes.hpp"

namespace redpoll::test {
namespace {

using Steps = std::vector<std::string>;

class Quantized : public Seeded {
 protected:
  DType any_byte() { return any({0, 1}) == 0 ? DType::kInt8 : DType::kUInt8; }
  Tensor stored(const Sizes& shape, DType dtype) {
    return random_tensor(shape, static_cast<unsigned>(any({1, 2, 3, 4})), dtype);
  }

  static Scaling scaling(Builder& b, DType dtype, double scale, double zero) {
    return {b.scalar(DType::kFloat32, scale), b.scalar(dtype, zero + (dtype == DType::kUInt8 ? 128 : 0))};
  }

  // With `spelt_out`, as arithmetic that no pass takes for a quantized operator.
  Value* real(Builder& b, Value* x, const Scaling& how) const {
    if (!spelt_out_) return dequantize(b, x, how);
    return mul(b, sub(b, cast(b, x, DType::kFloat32), cast(b, how.zero, DType::kFloat32)), how.scale);
  }
  Value* real(Builder& b, Value* x, double scale = 0.05, double zero = -7) const {
    return real(b, x, scaling(b, x->dtype(), scale, zero));
  }

  void check(const Function& function, const Tensors& inputs, const Steps& steps = {}) {
    expect_matches_plain(function, inputs, 0, steps);
    const Tensor got = Compiled(function, inputs, std::nullopt)(inputs);
    spelt_out_ = true;
    const std::vector<double> meant = values_of(Compiled(function, inputs, std::nullopt)(inputs));
    spelt_out_ = false;
    const std::vector<double> values = values_of(got);
    size_t different = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_NEAR(values[i], meant[i], 1) << i;
      different += values[i] != meant[i] ? 1 : 0;
    }
    EXPECT_LE(different, 2 + values.size() / 20);
  }

  // Weights with a scale for each index of `axis`, and the int32 bias that goes with them.
  std::pair<Value*, Value*> parameters(Builder& b, const Tensor& weights, int axis, double zero,
                                       double input_scale = 0.05) const {
    const int64_t count = weights.shape()[axis];
    Value* scales = b.constant(random_tensor({count}, 1, DType::kFloat32, 0.001, 0.004));
    Value* w = b.constant(weights);
    return {real(b, w, {along_axis(b, scales, axis, w->rank()), scaling(b, w->dtype(), 1, zero).zero}),
            real(b, b.constant(random_tensor({count}, 2, DType::kInt32, -9000, 9000)),
                 {mul(b, scales, input_scale), b.scalar(DType::kInt32, 0)})};
  }

 private:
  bool spelt_out_ = false;
};

TEST_F(Quantized, Convolutions) {
  for (int round = 0; round < 60; ++round) {
    const Window window = random_window(static_cast<int>(any({1, 2, 2, 2})));
    const bool is_depthwise = round % 3 == 0;
    const int64_t groups = is_depthwise ? any({3, 16, 37}) : any({1, 1, 2});
    const int64_t depth = is_depthwise ? 1 : any({1, 3, 6, 8});
    const Tensor weights =
        stored(weights_for(window, groups * (is_depthwise ? 1 : any({9, 17, 66})), depth).shape(), any_byte());
    const auto zero = static_cast<double>(any({0, 0, 9}));
    const DType result = any_byte();
    check(
        [&](Builder& b, const Values& x) {
          const auto [w, bias] = parameters(b, weights, 0, zero);
          return quantize(b, unary(b, {UnaryKind::kClamp, -3, 6}, conv(b, real(b, x[0]), w, bias, window, groups)),
                          scaling(b, result, 0.04, -20));
        },
        {stored(image_for(window, groups * depth).shape(), any_byte())}, {"IntegerProduct"});
  }
}

TEST_F(Quantized, DepthwiseWindowsByDotProducts) {
  for (int round = 0; round < 40; ++round) {
    Window window = random_window(2);
    if (round % 5 == 0) window.pad_begin = window.pad_end = {9, 20};  // Some windows see nothing but the border.
    const int64_t channels = round == 1 ? 404 : any({4, 20, 32, 52, 64, 116});
    const Tensor weights = stored(weights_for(window, channels, 1).shape(), any_byte());
    const auto zero = static_cast<double>(any({-128, -7, 127}));
    const DType result = any_byte();
    const Function function = [&](Builder& b, const Values& x) {
      const auto [w, bias] = parameters(b, weights, 0, 0);
      return quantize(b, relu(b, conv(b, real(b, x[0], 0.05, zero), w, bias, window, channels)),
                      scaling(b, result, 0.03, -90));
    };
    Sizes shape = image_for(window, channels).shape();
    if (round == 1) shape[2] += 50;
    const Tensors inputs{stored(shape, any_byte())};
    expect_matches_plain(function, inputs, 0, {"IntegerProduct"});
    for (const Isa isa : runnable_isas()) {
      EXPECT_EQ(Compiled(function, inputs, isa).method(inputs),
                cpu::microkernels_for(isa).depthwise_u8s8 != nullptr ? "depthwise bytes" : "depthwise");
    }
  }
}

TEST_F(Quantized, MaximaOfWholeWords) {
  for (int round = 0; round < 20; ++round) {
    const Window window = random_window(static_cast<int>(any({1, 2, 2})));
    expect_matches_plain([&](Builder& b, const Values& x) { return pool(b, PoolKind::kMax, x[0], window); },
                         {stored(image_for(window, any({4, 60, 64, 580})).shape(), any_byte())}, 0, {"Pool"});
  }
}

// The first result is read by a product and by an addition. In every other round a pooling reads it too.
TEST_F(Quantized, BytesBetweenProductsMayChangeSign) {
  for (int round = 0; round < 16; ++round) {
    const DType dtype = round % 4 < 2 ? DType::kInt8 : DType::kUInt8;
    const int64_t channels = any({8, 24, 40, 64, 88});
    const Function function = [&](Builder& b, const Values& x) {
      const auto rounded = [&](Value* y, double zero) {
        return real(b, quantize(b, y, scaling(b, dtype, 0.05, zero)), 0.05, zero);
      };
      const auto layer = [&](Value* y, double zero) {
        const auto [w, bias] = parameters(b, random_tensor({channels, 1, 1, y->dim(-1).constant()}, 0, dtype), 0, 0);
        return rounded(conv(b, y, w, bias, square(1)), zero);
      };
      Value* const first = layer(real(b, x[0]), -128);
      Value* y = layer(rounded(add(b, layer(layer(first, 127), 3), first), -40), 11);
      if (round % 2 == 1) y = add(b, y, pool(b, PoolKind::kMax, first, square(3)));
      return quantize(b, y, scaling(b, dtype, 0.05, 11));
    };
    expect_matches_plain(function, {stored({1, 3, any({2, 23}), 3}, dtype)}, 0);
  }
}

TEST_F(Quantized, WeightsWithARowForEachColumnAreNotTransposed) {
  const Tensor weights = stored({70, 33}, DType::kInt8);
  Graph graph;
  const MemoryBudget memory(0);
  Builder b(graph, memory);
  b.set_origin(std::make_shared<Origin>());
  Value* x = graph.add_input(Type::tensor(DType::kInt8, Shape{5, 33}));
  graph.add_output(matmul(b, real(b, x), transpose_matrices(b, parameters(b, weights, 0, 0).first)));
  optimize(graph, memory);
  const auto reads_the_original = [&](const Node& node) {
    return node.inputs[0]->constant && node.inputs[0]->constant->data() == weights.data();
  };
  EXPECT_EQ(std::ranges::count_if(graph.nodes(), reads_the_original), 1);
}

TEST_F(Quantized, MatrixProducts) {
  for (int round = 0; round < 40; ++round) {
    const int64_t depth = any({1, 5, 16, 70, round < 4 ? 2100 : 2});
    const Tensor weights = stored({any({1, 15, 64, 81}), depth}, any_byte());
    const auto zero = static_cast<double>(any({0, 0, -100}));
    check(
        [&](Builder& b, const Values& x) {
          const auto [w, bias] = parameters(b, weights, 0, zero);
          return quantize(b, add(b, matmul(b, real(b, x[0]), transpose_matrices(b, w)), bias),
                          scaling(b, DType::kInt8, 0.2, 3));
        },
        {stored({2, any({1, 4, 7, 30}), depth}, any_byte())}, {"IntegerProduct"});
  }
}

TEST_F(Quantized, RectifiedInputsAndAResidualAddition) {
  for (int round = 0; round < 30; ++round) {
    Window window({any({1, 3}), any({1, 3})});
    window.pad_begin = window.pad_end = {window.size[0] / 2, window.size[1] / 2};
    const int64_t channels = window.size.product() == 1 && round < 9 ? 1060 : any({4, 36, 72});
    const DType dtype = any_byte();
    const Tensor weights = stored(weights_for(window, channels, channels).shape(), DType::kInt8);
    const auto zero = static_cast<double>(any({-128, -120}));
    const auto lowest = static_cast<double>(lowest_integer(dtype));
    const Function function = [&](Builder& b, const Values& x) {
      const auto [w, bias] = parameters(b, weights, 0, 0);
      Value* y = quantize(b, conv(b, real(b, x[0], 0.05, zero), w, bias, window), scaling(b, dtype, 0.31, 5));
      return quantize(b, relu(b, add(b, real(b, x[0], 0.05, zero), real(b, y, 0.31, 5))),
                      scaling(b, dtype, 0.37, -100));
    };
    check(function,
          {random_tensor({1, 3, any({1, 9}), channels}, round, dtype, lowest,
                         lowest + static_cast<double>(any({140, 255})))},
          {"IntegerProduct"});
  }
}

// The most capable instruction set that runs Winograd's method in integers even on small images, if there is one.
std::optional<Isa> winograd_isa() {
  std::optional<Isa> found;
  for (const Isa isa : runnable_isas()) found = cpu::microkernels_for(isa).gemm_u8s8 == nullptr ? isa : found;
  return found;
}

TEST_F(Quantized, WinogradIsExact) {
  std::set<std::string> methods;
  for (int round = 0; round < 16; ++round) {
    const int64_t channels = any({34, 64});
    const Tensor weights = stored({round % 4 == 0 ? channels : any({47, 70}), 3, 3, channels}, any_byte());
    const auto zero = static_cast<double>(any({0, -100}));
    Window window = square(3);
    if (round % 4 != 0) window.pad_begin = {any({0, 1, 2}), any({0, 1})};
    const Tensors inputs{stored({any({1, 2}), round % 2 == 0 ? 6 : 11, any({6, 13}), channels}, any_byte())};
    const Function function = [&](Builder& b, const Values& x) {
      const auto [w, bias] = parameters(b, weights, 0, zero);
      const Scaling result = scaling(b, x[0]->dtype(), 0.6, 5);
      Value* y = quantize(b, conv(b, real(b, x[0]), w, bias, window), result);
      return round % 4 != 0 ? y : quantize(b, add(b, real(b, y, result), real(b, x[0])), result);
    };
    expect_matches_plain(function, inputs, 0, {"IntegerProduct"});
    methods.insert(Compiled(function, inputs, winograd_isa()).method(inputs));
  }
  EXPECT_TRUE(!winograd_isa() || (methods.contains("winograd 2") && methods.contains("winograd 4")));
}

TEST_F(Quantized, WinogradServesLargeImagesBesideDotProductsOnX86) {
  const Tensor weights = stored({81, 3, 3, 64}, DType::kInt8);
  const Function function = [&](Builder& b, const Values& x) {
    const auto [w, bias] = parameters(b, weights, 0, 0);
    return quantize(b, conv(b, real(b, x[0]), w, bias, square(3)), scaling(b, DType::kUInt8, 0.6, 5));
  };
  if (!can_run(Isa::kAvx512Vnni)) GTEST_SKIP() << "This needs AVX-512 VNNI.";
  const Tensors inputs{stored({1, 27, 36, 64}, DType::kUInt8)};
  const Compiled fast(function, inputs, Isa::kAvx512Vnni, {}, 2);
  EXPECT_EQ(fast.method(inputs), "winograd 4");
  EXPECT_TRUE(is_close(fast(inputs), Compiled(function, inputs, std::nullopt)(inputs), 0));
}

TEST_F(Quantized, WinogradTakesSmallerTilesWhereSumsWouldWrap) {
  for (const int64_t channels : {56, 58}) {
    const Function function = [&](Builder& b, const Values& x) {
      Value* weights = centered(b, filled(b, DType::kUInt8, {48, 3, 3, channels}, 0), b.scalar(DType::kUInt8, 255));
      return conv(b, centered(b, x[0], nullptr), weights, nullptr, square(3));
    };
    const Tensors inputs{tensor_of(DType::kUInt8, {1, 12, 12, channels}, std::vector<double>(144 * channels, 255))};
    expect_matches_plain(function, inputs, 0, {"IntegerProduct"});
    if (!winograd_isa()) continue;
    EXPECT_EQ(Compiled(function, inputs, winograd_isa()).method(inputs), channels == 56 ? "winograd 4" : "winograd 2");
  }
}

TEST_F(Quantized, BottlenecksOverSeveralBands) {
  for (int round = 0; round < 16; ++round) {
    const int64_t wide = any({4, 32, 52});
    const bool expands = round % 4 != 0;
    const int64_t narrow = expands ? any({3, 8}) : wide;
    const int64_t first_taps = round % 8 == 2 ? 3 : 1;
    const Window filter = square(any({3, 3, 4, 5}), any({1, 2}));
    const DType dtype = any_byte();
    const auto inner_zero = static_cast<double>(any({-128, -3}));
    const auto weight_zero = static_cast<double>(any({0, 0, 9}));
    const Function function = [&](Builder& b, const Values& x) {
      const auto layer = [&](Value* y, const Sizes& shape, const Window& window, int64_t groups, double zero) {
        const auto [w, bias] = parameters(b, random_tensor(shape, 0, dtype), 0, weight_zero);
        const Scaling result = scaling(b, dtype, 0.05, zero);
        return real(b, quantize(b, conv(b, y, w, bias, window, groups), result), result);
      };
      Value* const input = real(b, x[0]);
      Value* y =
          expands ? layer(input, {wide, first_taps, first_taps, narrow}, square(first_taps), 1, inner_zero) : input;
      y = layer(y, {wide, filter.size[0], filter.size[1], 1}, filter, wide, inner_zero);
      if (round % 4 == 1) return quantize(b, y, scaling(b, dtype, 0.05, inner_zero));
      y = layer(y, {narrow, 1, 1, wide}, square(1), 1, 2);
      return quantize(b, y->shape() == input->shape() ? add(b, y, input) : y, scaling(b, dtype, 0.05, 2));
    };
    // The first few are large enough for several bands.
    const Tensors inputs{stored(
        {round < 4 ? 1 : 2, round < 4 ? 37 : any({1, 6}), round < 4 ? 2400 / wide : any({1, 23}), narrow}, dtype)};
    const Tensor want = Compiled(function, inputs, std::nullopt)(inputs);
    for (const Isa isa : runnable_isas()) {
      const Compiled fast(function, inputs, isa, {1, 2}, 1 + round % 3);
      EXPECT_EQ(fast.steps()[0], "Bottleneck");
      EXPECT_TRUE(is_close(fast(inputs), want, 0)) << name_of(isa) << " " << round;
    }
  }
}

TEST_F(Quantized, ExtremeProductsDoNotSaturate) {
  for (const double weight : {-128.0, 127.0}) {
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          return matmul(b, centered(b, x[0], b.scalar(DType::kUInt8, weight < 0 ? 0 : 99)),
                        centered(b, filled(b, DType::kInt8, {64, 20}, weight), nullptr));
        },
        {tensor_of(DType::kUInt8, {3, 64}, std::vector<double>(192, 255))}, 0, {"IntegerProduct"});
  }
}

TEST_F(Quantized, BatchesOfWeightsThatAreInputs) {
  for (int round = 0; round < 12; ++round) {
    const int64_t depth = any({3, 8, 33});
    check(
        [&](Builder& b, const Values& x) {
          return quantize(b, matmul(b, real(b, x[0]), real(b, x[1], 0.02, round % 2)),
                          scaling(b, DType::kInt8, 0.7, 0));
        },
        {stored({any({1, 2}), 3, 7, depth}, any_byte()), stored({any({1, 3}), depth, any({5, 70})}, any_byte())},
        {"IntegerProduct"});
  }
}

TEST_F(Quantized, SixteenBitActivationsEvenWhereInt32WouldOverflow) {
  for (const int64_t depth : {7, 3000}) {
    const Tensor weights = stored({depth, 19}, DType::kInt8);
    check(
        [&](Builder& b, const Values& x) {
          const auto [w, bias] = parameters(b, weights, 1, 0, 1e-3);
          return quantize(b, add(b, matmul(b, real(b, x[0], 1e-3, 0), w), bias), scaling(b, DType::kInt16, 0.05, 0));
        },
        {stored({5, depth}, DType::kInt16)}, depth == 7 ? Steps{"IntegerProduct"} : Steps{});
  }
}

TEST_F(Quantized, TransposedConvolutionReachesTheIntegerKernel) {
  const Tensor weights = stored({6, 3, 3, 5}, DType::kInt8);
  Window window({3, 3});
  window.stride = {2, 2};
  const Function function = [&](Builder& b, const Values& x) {
    const auto [w, bias] = parameters(b, weights, 3, 0);
    return quantize(b, conv_transpose(b, real(b, x[0]), w, bias, window), scaling(b, DType::kInt8, 0.05, 1));
  };
  const Tensors inputs{stored({1, 4, 5, 6}, DType::kInt8)};
  check(function, inputs);
  EXPECT_EQ(Compiled(function, inputs, choose_isa()).steps()[0], "IntegerProduct");
}

TEST_F(Quantized, APlanarInputIsTransposedAsBytes) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        Value* weights = centered(b, b.constant(random_tensor({4, 3, 2, 2}, 0, DType::kInt8)), nullptr);
        return conv(b, to_channels_last(b, centered(b, x[0], x[1])), to_channels_last(b, weights), nullptr,
                    Window({2, 2}));
      },
      {stored({1, 3, 5, 6}, DType::kUInt8), stored({}, DType::kUInt8)}, 0, {"Transpose", "IntegerProduct"});
}

TEST_F(Quantized, ScalesFoundDuringTheRunJoinTheProduct) {
  const Function function = [](Builder& b, const Values& x) {
    const Scaling found = fit_scaling(b, x[0]);
    Value* sums = matmul(b, centered(b, quantize(b, x[0], found), found.zero),
                         centered(b, b.constant(random_tensor({33, 33}, 0, DType::kInt8)), nullptr));
    Value* y =
        add(b, mul(b, cast(b, sums, DType::kFloat32), mul(b, found.scale, 0.01)), b.constant(random_tensor({33})));
    return unary(b, UnaryKind::kGelu, add(b, y, x[0]));
  };
  const Tensors inputs{random({9, 33})};
  expect_matches_plain(function, inputs, 1e-5);
  EXPECT_EQ(Compiled(function, inputs, choose_isa()).steps().back(), "IntegerProduct");
}

TEST_F(Quantized, OperatorsWithoutWeights) {
  using Real = std::function<Value*(Builder&, Value*, Value*)>;
  Window window({3, 2});
  window.pad_begin = {1, 1};
  const std::vector<std::pair<Real, Steps>> cases{
      {[](Builder& b, Value* x, Value* y) { return relu(b, add(b, x, y)); }, {"Chain"}},
      {[](Builder& b, Value* x, Value* y) { return mul(b, x, y); }, {"Chain"}},
      {[](Builder& b, Value* x, Value*) { return mul(b, x, unary(b, UnaryKind::kTanh, x)); }, {"LookUp"}},
      {[](Builder& b, Value* x, Value*) { return softmax(b, mul(b, x, 2.0), -1); }, {"ByteSoftmax", "Chain"}},
      {[](Builder& b, Value* x, Value*) {
         return reduce(b, ReduceKind::kMean, x, {1, 2});
       },
       {"Chain", "Reduce", "Chain"}},
      {[&](Builder& b, Value* x, Value*) { return pool(b, PoolKind::kMean, x, window); }, {"Chain", "Pool", "Chain"}},
      {[&](Builder& b, Value* x, Value*) { return pool(b, PoolKind::kMax, x, window); }, {"Pool"}},
      {[](Builder& b, Value* x, Value*) {
         return concat(b, {x, pad(b, x, {0, 1, 0, 0}, Shape(4, 0))}, 1);
       },
       {"Pad", "Concat"}}};
  for (const auto& entry : cases) {
    for (const DType dtype : {DType::kInt8, DType::kUInt8}) {
      check(
          [&](Builder& b, const Values& x) {
            return quantize(b, entry.first(b, real(b, x[0], 0.0513), real(b, x[1], 0.0127, 30)),
                            scaling(b, dtype, 0.0513, -7));
          },
          {stored({2, 5, 7, 37}, dtype), stored({2, 5, 7, 37}, dtype)}, entry.second);
    }
  }
}

TEST_F(Quantized, AScaleAlongTheDepthStaysInFloats) {
  const Function function = [&](Builder& b, const Values& x) {
    return matmul(b, real(b, x[0]), parameters(b, random_tensor({9, 4}, 0, DType::kInt8), 0, 0).first);
  };
  expect_matches_plain(function, {stored({3, 9}, DType::kInt8)}, 1e-5, {"Chain", "FusedMatMul"});
}

TEST_F(Quantized, RoundsTiesToEvenAndSaturates) {
  const Function function = [](Builder& b, const Values& x) {
    return quantize(b, x[0], scaling(b, DType::kInt8, 2, 1));
  };
  std::vector<double> values{1, 3, 5, -1, -3, 1e9, -INFINITY, NAN};
  EXPECT_EQ(values_of(evaluate(function, {floats({8}, values)})),
            (std::vector<double>{1, 3, 3, 1, -1, 127, -128, -128}));
  for (size_t i = 8; i < 72; ++i) values.push_back(i == 9 ? INFINITY : values[i % 8]);
  expect_matches_plain(function, {floats({72}, values)}, 0);
}

// The sums are odd, and the largest scale takes them far beyond int32.
TEST_F(Quantized, TilesRoundTiesToEvenAndSaturate) {
  for (const double scale : {0.5, 0x1p30}) {
    for (const int64_t zero : {0, 1, 254}) {
      expect_matches_plain(
          [&](Builder& b, const Values& x) {
            Value* sums =
                matmul(b, centered(b, x[0], nullptr), centered(b, filled(b, DType::kInt8, {1, 88}, 3), nullptr));
            return requantize(b, sums, b.scalar(DType::kFloat32, scale),
                              b.scalar(DType::kUInt8, static_cast<double>(zero)));
          },
          {tensor_of(DType::kInt8, {12, 1}, {1, 3, 5, 7, -1, -3, -5, 127, -127, 85, -85, 0})}, 0, {"IntegerProduct"});
    }
  }
}

}  // namespace
}  // namespace redpoll::test
