// Products that pair their terms, skip zeros or clip bytes.
#include <cmath>
#include "backends/cpu/gemm/float_gemm.hpp"
#include "harness.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/quantize.hpp"

namespace redpoll::test {
namespace {

using PreparedMicrokernels = Seeded;

Function product_with(const Tensor& weights) {
  return [=](Builder& b, const Values& x) { return matmul(b, x[0], b.constant(weights)); };
}

// Multiplies element (row, column) of a matrix by `factor(row, column)`.
Tensor scaled(const Tensor& matrix, const std::function<double(int64_t, int64_t)>& factor) {
  std::vector<double> values = values_of(matrix);
  const int64_t columns = matrix.shape().back();
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] *= factor(i / columns, i % columns);
  return floats(matrix.shape(), values);
}

Tensor with_zeros(const Tensor& x, unsigned percent) {
  std::minstd_rand engine(percent + 1);
  return scaled(x, [&](int64_t, int64_t) { return engine() % 100 < percent ? 0 : 1; });
}

// Each result is held to the sum of its own terms' magnitudes, however small that is beside the others.
void expect_accurate_terms(const Tensor& x, const Tensor& weights) {
  const std::vector<double> want = values_of(evaluate(product_with(weights), {x}));
  const Function of_magnitudes = [](Builder& b, const Values& in) {
    return matmul(b, unary(b, UnaryKind::kAbs, in[0]), unary(b, UnaryKind::kAbs, in[1]));
  };
  const std::vector<double> sizes = values_of(evaluate(of_magnitudes, {x, weights}));
  for (const Isa isa : runnable_isas()) {
    const std::vector<double> got = values_of(Compiled(product_with(weights), {x}, isa)({x}));
    for (size_t i = 0; i < got.size(); ++i)
      ASSERT_LE(std::abs(got[i] - want[i]), 2e-6 * sizes[i]) << name_of(isa) << ", element " << i;
  }
}

TEST_F(PreparedMicrokernels, ProductsAtEveryDensity) {
  for (int round = 0; round < 16; ++round) {
    const int64_t rows = any({21, 49, 64, round < 2 ? 403 : 57});
    const int64_t depth = any({32, 48, 80, round >= 13 ? 592 : 144});
    const int64_t columns = any({128, 160, 211, 288});
    const DType dtype = round % 4 == 3 ? DType::kFloat16 : DType::kFloat32;
    const Tensor weights = random_tensor({depth, columns}, round, dtype);
    const Tensor bias = random({columns});
    const UnaryFunction function{round % 3 == 0 ? UnaryKind::kLeakyRelu : UnaryKind::kClamp, -0.5F, 3};
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* sums = matmul(b, x[0], cast(b, b.constant(weights), DType::kFloat32));
          return unary(b, function, add(b, add(b, sums, b.constant(bias)), x[1]));
        },
        {with_zeros(random({rows, depth}), any({0, 0, 60, 95})), random({rows, columns})}, 5e-5);
  }
}

TEST_F(PreparedMicrokernels, ConvolutionsAtEveryDensity) {
  for (const unsigned zeros : {0, 70}) {
    for (Window window : {square(3, 2), square(2)}) {
      window.dilation[1] = zeros == 0 ? 1 : 2;
      const Tensor weights = weights_for(window, 144, 16);
      expect_matches_plain(
          [&](Builder& b, const Values& x) { return conv(b, x[0], b.constant(weights), nullptr, window); },
          {with_zeros(random({1, 15, 17, 16}), zeros)}, 5e-5);
    }
  }
}

TEST_F(PreparedMicrokernels, PairedProductsAreChosenForDenseWeightsAlone) {
  for (const Isa isa : runnable_isas()) {
    const cpu::Context context{cpu::microkernels_for(isa), Threads(1), MemoryBudget(0), false, true};
    const auto pairs = [&](const Tensor& weights, int64_t rows) {
      std::vector<float> packed(weights.size());
      context.ukernels.pack({weights.values<float>().data(), 128, 384, 384, 1}, packed.data());
      const cpu::WeightSurvey survey(context, 128, 384, packed.data());
      return cpu::FloatGemm(context,
                            {.row_shape = {rows}, .row_strides = {128}, .tap_k = 128, .n = 384, .c_stride = 384},
                            Threads(1), &survey)
          .pairs_products();
    };
    EXPECT_EQ(pairs(random({128, 384}), 100), isa != Isa::kPortable);
    EXPECT_FALSE(pairs(random({128, 384}), 4));
    EXPECT_FALSE(pairs(with_zeros(random({128, 384}), 50), 100));
  }
}

TEST_F(PreparedMicrokernels, RowsAndColumnsOfAnySizeKeepTheirAccuracy) {
  const auto power = [](int64_t i) { return i % 17 == 5 ? 0 : std::pow(7.0, i * 5 % 11 - 5); };
  const Tensor x = random_tensor({101, 128}, 1, DType::kFloat32, 0.01, 1);
  const Tensor weights = random({128, 384});
  expect_accurate_terms(scaled(x, [&](int64_t row, int64_t) { return power(row); }), weights);
  expect_accurate_terms(x, scaled(weights, [&](int64_t, int64_t column) { return power(column); }));
  expect_accurate_terms(scaled(x, [&](int64_t, int64_t k) { return power(k) != 0 ? 1 / power(k) : 1e6; }),
                        scaled(weights, [&](int64_t k, int64_t) { return power(k); }));
  expect_accurate_terms(scaled(x, [](int64_t row, int64_t) { return row % 2 == 0 ? 1e-25 : 1e25; }), weights);
  // A bank of filters, on a spectrum that falls steeply.
  expect_accurate_terms(
      scaled(x, [](int64_t, int64_t k) { return std::pow(0.8, k); }),
      scaled(weights, [](int64_t k, int64_t column) { return std::abs(k - column / 3) < 12 ? 1 : 0; }));
}

TEST_F(PreparedMicrokernels, InfinityAndNaNStayWhereTheyBelong) {
  for (const unsigned zeros : {0, 80}) {
    for (const double special : {double{INFINITY}, double{NAN}}) {
      const Tensor x = with_zeros(random({100, 64}), zeros);
      const Tensor weights = random({64, 384});
      TensorRef(x).set(1000, special);
      expect_matches_plain(product_with(weights), {x}, 5e-5);
      TensorRef(weights).set(777, special);
      expect_matches_plain(product_with(weights), {x}, 5e-5);
    }
  }
}

TEST_F(PreparedMicrokernels, OneRowTakesSeveralPanelsAtOnce) {
  for (const int64_t columns : {128, 300, 1700})
    expect_matches_plain(product_with(random({37, columns})), {random({1, 37})});
}

// The weights are at the ends of their range, so any word that should have been listed as excess would overflow.
TEST_F(PreparedMicrokernels, ClippedBytesAreExactWithAnyShareOfLargeInputs) {
  for (int round = 0; round < 40; ++round) {
    const DType dtype = round % 2 == 0 ? DType::kUInt8 : DType::kInt8;
    const Window window = square(any({1, 1, 2}));
    const int64_t channels = any({4, 12, 68, 128});
    Tensor weights =
        random_tensor({any({3, 16, 41, 80}), window.size[0], window.size[0], channels}, round, DType::kInt8);
    for (int64_t i = 0; i < std::ssize(weights.values<std::int8_t>()) / 2; ++i)
      weights.values<std::int8_t>()[i] = round % 4 < 2 ? -128 : 127;
    const int64_t lowest = lowest_integer(dtype);
    const int64_t percent = any({0, 2, 5, 60});
    const Tensor x(dtype, {1, any({1, 6}), any({1, 7, 37}), channels});
    for (size_t i = 0; i < x.size(); ++i)
      TensorRef(x).set(
          i, lowest + (static_cast<int64_t>(i * 7919 % 101) < percent ? any({65, 129, 255}) : any({0, 1, 63, 64})));
    expect_matches_plain(
        [&](Builder& b, const Values& in) {
          return conv(b, centered(b, in[0], b.scalar(dtype, lowest + 3)), centered(b, b.constant(weights), nullptr),
                      nullptr, window);
        },
        {x}, 0);
  }
}

// Inputs lie just within and just beyond what four of them may add up to, or at either end of their range.
TEST_F(PreparedMicrokernels, CenteredBytesAreExactAtAnyZeroPoint) {
  for (int round = 0; round < 32; ++round) {
    const DType dtype = round % 2 == 0 ? DType::kUInt8 : DType::kInt8;
    const Window window = square(any({1, 1, 2}));
    const int64_t channels = any({64, 68, 132});
    Tensor weights = random_tensor({any({64, 67, 88}), window.size[0], window.size[0], channels}, round, DType::kInt8);
    std::fill_n(weights.values<std::int8_t>().begin(), weights.size() / 2, round % 4 < 2 ? 127 : -128);
    const int64_t lowest = lowest_integer(dtype);
    const int64_t zero = any({0, 20, 100, 128, 230, 255});
    const int64_t percent = any({0, 1, 3, 60});
    const int64_t side = any({-1, 1});
    const Tensor x(dtype, {1, any({2, 5}), any({2, 7}), channels});
    for (size_t i = 0; i < x.size(); ++i) {
      const bool is_far = static_cast<int64_t>(i * 7919 % 101) < percent;
      const int64_t distance = is_far ? any({-255, -65, 34, 35, 128, 255}) : side * any({-31, 0, 31, 31});
      TensorRef(x).set(i, lowest + std::clamp<int64_t>(zero + distance, 0, 255));
    }
    expect_matches_plain(
        [&](Builder& b, const Values& in) {
          return conv(b, centered(b, in[0], in[1]), centered(b, b.constant(weights), nullptr), nullptr, window);
        },
        {x, tensor_of(dtype, {}, {static_cast<double>(lowest + zero)})}, 0);
  }
}

}  // namespace
}  // namespace redpoll::test
