// Operators whose work is one large lump. They go through it in pieces, which must add up to the right result, and
// must each end with a chance to stop.
#include "base/pieces.hpp"
#include "harness.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/resize.hpp"
#include "ops/core/search.hpp"

namespace redpoll::test {
namespace {

// Beyond the longest piece of a row, and no multiple of a vector.
constexpr int64_t kLongRow = (1 << 18) + 37;

Value* product_of(Builder& b, const Values& x) { return matmul(b, x[0], x[1]); }
Value* product_with_rows(Builder& b, const Values& x) { return matmul(b, x[0], transpose_matrices(b, x[1])); }

Window along_a_signal(int64_t taps, int64_t stride) {
  Window window({taps});
  window.stride = {stride};
  return window;
}

Function pooling(PoolKind kind, int64_t taps, int64_t stride = 1) {
  return [=](Builder& b, const Values& x) { return pool(b, kind, x[0], along_a_signal(taps, stride)); };
}

Function filtering(const Tensor& weights, int64_t groups, int64_t stride = 1) {
  return [=](Builder& b, const Values& x) {
    Window window = along_a_signal(weights.shape()[1], stride);
    window.pad_begin = window.pad_end = {1};
    const auto operand = [&](Value* value) {
      return is_float(value->dtype()) ? value : centered(b, value, b.scalar(value->dtype(), 0));
    };
    return conv(b, operand(x[0]), operand(b.constant(weights)), nullptr, window, groups);
  };
}

TEST(LongWork, Products) {
  for (const int64_t m : {1, 2}) {
    const Tensor weights = random_tensor({33'001, m == 1 ? 131 : 3});
    expect_kernels_match_plain([&](Builder& b, const Values& x) { return matmul(b, x[0], b.constant(weights)); },
                               {random_tensor({m, 33'001})}, 1e-4);
  }
  for (const int64_t m : {1, 3})
    expect_kernels_match_plain(product_with_rows, {random_tensor({m, 140'001}), random_tensor({17, 140'001}, 1)}, 1e-4);
  expect_kernels_match_plain(product_of, {random_tensor({17, 140'001}), random_tensor({140'001, 1}, 1)}, 1e-4);
}

TEST(LongWork, ARightOperandThatIsPackedByPanels) {
  expect_kernels_match_plain(product_of, {random_tensor({2, 7, 1031}), random_tensor({1031, 133}, 1)}, 1e-4);
  expect_kernels_match_plain(product_with_rows, {random_tensor({13, 1031}), random_tensor({133, 1031}, 1)}, 1e-4);
  expect_kernels_match_plain(product_of, {random_tensor({2, 7, 4099}), random_tensor({2, 4099, 5}, 1)}, 1e-4);
}

TEST(LongWork, AnEpilogueOfALongRow) {
  const Tensor weights = random_tensor({1, kLongRow});
  const auto layer = [&](Builder& b, const Values& x) {
    return mul(b, unary(b, UnaryKind::kTanh, matmul(b, x[0], b.constant(weights))), x[1]);
  };
  expect_kernels_match_plain(layer, {random_tensor({2, 1}), random_tensor({2, kLongRow}, 1)});
}

TEST(LongWork, Rows) {
  const Tensors row{random_tensor({1, kLongRow})};
  expect_kernels_match_plain([](Builder& b, const Values& x) { return softmax(b, x[0], 1); }, row);
  expect_kernels_match_plain([](Builder& b, const Values& x) { return norm(b, x[0], 1, 1e-5F); }, row);
  expect_kernels_match_plain([](Builder& b, const Values& x) { return cumulate(b, ReduceKind::kSum, x[0], 1); }, row);
  for (const int64_t count : {3, 70'000})
    expect_kernels_match_plain([&](Builder& b, const Values& x) { return top_k(b, x[0], 1, count)[1]; }, row);
}

TEST(LongWork, Signals) {
  expect_kernels_match_plain(filtering(random_tensor({5, 3, 2}), 1, 101), {random_tensor({1, 2 * kLongRow, 2})});
  expect_kernels_match_plain(pooling(PoolKind::kMean, 9001), {random_tensor({1, 9200, 1})}, 1e-4);
  expect_kernels_match_plain(pooling(PoolKind::kMax, 2, 101), {random_tensor({1, 3 * kLongRow, 3}, 0, DType::kUInt8)});
  expect_kernels_match_plain(filtering(random_tensor({2, 301, 1}, 0, DType::kInt8), 2),
                             {random_tensor({1, 3001, 2}, 0, DType::kInt8)});
}

TEST(LongWork, SortingIsStable) {
  std::vector<std::pair<double, int>> items;
  for (const double key : values_of(random_tensor({50'001}, 0, DType::kUInt8)))
    items.emplace_back(key, static_cast<int>(items.size()));
  auto sorted = items;
  std::ranges::sort(sorted);
  sort_stably(items, [](const auto& x, const auto& y) { return x.first < y.first; });
  EXPECT_TRUE(items == sorted);
}

// Each case has no two results that could be made apart, or only a few. There must be a chance to stop for each
// million elements, besides the one that the executor gives before the step.
TEST(LongWork, HasChancesToStopWithinOneResult) {
  constexpr int64_t kCount = 1 << 22;
  const auto zeros = [](const Sizes& shape) { return Tensor(DType::kFloat32, shape); };
  const auto along_first = [](Value* (*function)(Builder&, ReduceKind, Value*, int64_t, bool, bool), ReduceKind kind) {
    return [=](Builder& b, const Values& x) { return function(b, kind, x[0], 0, false, false); };
  };
  const Function softmax_of = [](Builder& b, const Values& x) { return softmax(b, x[0], 0); };
  const std::vector<std::tuple<std::string, Function, Tensors>> cases{
      {"inner product", product_of, {zeros({1, kCount}), zeros({kCount, 1})}},
      {"one row", product_of, {zeros({1, kCount / 16}), zeros({kCount / 16, 16})}},
      {"deep product", product_of, {zeros({16, kCount / 16}), zeros({kCount / 16, 16})}},
      {"softmax of a row", softmax_of, {zeros({kCount})}},
      {"softmax of columns", softmax_of, {zeros({kCount / 16, 16})}},
      {"norm", [](Builder& b, const Values& x) { return norm(b, x[0], 0, 1); }, {zeros({kCount})}},
      {"greatest of a row", along_first(arg_reduce, ReduceKind::kMax), {zeros({kCount})}},
      {"greatest of columns", along_first(arg_reduce, ReduceKind::kMax), {zeros({kCount / 16, 16})}},
      {"running sum", along_first(cumulate, ReduceKind::kSum), {zeros({kCount})}},
      {"top", [](Builder& b, const Values& x) { return top_k(b, x[0], 0, 2)[0]; }, {zeros({kCount})}},
      {"long window", pooling(PoolKind::kMean, 8192), {zeros({1, 16'000, 1})}},
      {"one pixel", pooling(PoolKind::kMax, 1024), {zeros({1, 1024, kCount / 1024})}},
      {"one block",
       [](Builder& b, const Values& x) { return gather(b, x[0], x[1], 0); },
       {zeros({1, kCount}), integers({1}, {0})}},
      {"planes",
       [](Builder& b, const Values& x) { return resize(b, x[0], 0, 1, {Interpolation::Filter::kLinear}); },
       {zeros({2, kCount})}},
      {"nonzero", [](Builder& b, const Values& x) { return nonzero(b, x[0]); }, {Tensor(DType::kBool, {kCount})}},
  };
  for (const auto& [name, function, inputs] : cases) {
    const Compiled plan(function, inputs, choose_isa());
    const Watch watch({});
    plan(inputs);
    EXPECT_GT(watch.checks(), kCount >> 20) << name;
  }
}

}  // namespace
}  // namespace redpoll::test
