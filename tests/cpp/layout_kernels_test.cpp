// Kernels for indices, planes, few channels and few rows. None may fall back on the plain evaluation.
#include "harness.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/determinant.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/fourier.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/grid_sample.hpp"
#include "ops/core/look_up.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/detection.hpp"

namespace redpoll::test {
namespace {

using LayoutMicrokernels = Seeded;

TEST_F(LayoutMicrokernels, GatherAndScatter) {
  for (int round = 0; round < 72; ++round) {
    const DType dtype = std::array{DType::kFloat32, DType::kUInt8, DType::kInt64, DType::kInt32}[round % 4];
    const Sizes shape{any({5, 9}), any({5, 33}), any({5, 6, 41})};
    const int64_t axis = any({0, 1, 2});
    const int way = round % 3;
    const std::array<Sizes, 3> index_shapes{Sizes{any({1, 7, 600})}, Sizes{4, any({1, 5}), any({1, 5})},
                                            Sizes{any({1, 600}), axis + 1}};
    const Tensors inputs{
        random_tensor(shape, round, dtype, 0, 9),
        random_tensor(index_shapes[way], round, any({0, 1}) == 0 ? DType::kInt32 : DType::kInt64, -5, 4)};
    const Function pick = [&](Builder& b, const Values& x) {
      if (way == 2) return gather_tuples(b, x[0], x[1]);
      return way == 0 ? gather(b, x[0], x[1], axis) : gather_elements(b, x[0], x[1], axis);
    };
    expect_kernels_match_plain(pick, inputs, 0);
    const auto combine =
        std::array<std::optional<BinaryKind>, 3>{{{}, BinaryKind::kAdd, BinaryKind::kMax}}[any({0, 1, 2})];
    expect_kernels_match_plain(
        [&](Builder& b, const Values& x) {
          if (way == 2) return scatter_tuples(b, x[0], x[1], x[2], combine);
          return (way == 0 ? scatter : scatter_elements)(b, x[0], x[1], x[2], axis, combine);
        },
        {inputs[0], inputs[1], random_tensor(evaluate(pick, inputs).shape(), 1, dtype, 1, 9)});
  }
}

TEST_F(LayoutMicrokernels, ConstantIndicesPickRuns) {
  std::vector<double> indices;
  for (const int start : {3, 0, 21, 3}) {
    for (int i = 0; i < 19; ++i) indices.push_back(start + i);
  }
  expect_kernels_match_plain(
      [&](Builder& b, const Values& x) {
        Value* places = b.constant(integers({76}, indices));
        return scatter(b, x[0], places, gather(b, x[0], places, 1), 1, BinaryKind::kAdd);
      },
      {random({3, 40, 2})});
}

TEST_F(LayoutMicrokernels, AnIndexOutOfRangeIsAnError) {
  for (const double index : {5.0, -6.0}) {
    const Tensors inputs{random({5}), integers({2}, {0, index})};
    const Compiled pick([](Builder& b, const Values& x) { return gather(b, x[0], x[1], 0); }, inputs, Isa::kPortable);
    EXPECT_TRUE(mentions(error_of<InputError>([&] { pick(inputs); }), {"out of range", "length 5"}));
  }
}

TEST_F(LayoutMicrokernels, PoolingOfPlanesNeedsNoTransposes) {
  for (int round = 0; round < 48; ++round) {
    Window window = random_window(1 + round % 3);
    const auto kind =
        std::array{PoolKind::kMax, PoolKind::kSum, PoolKind::kMean, PoolKind::kMeanWithPadding}[round % 4];
    Sizes shape{2, 3};
    for (int axis = 0; axis < window.rank(); ++axis)
      shape.push_back(window.span(axis) + (axis + 1 < window.rank() ? any({0, 3}) : any({0, 17, 34, 150})));
    const bool round_up = any({0, 1}) == 1;
    const Function function = [&](Builder& b, const Values& x) {
      return to_channels_first(b, pool(b, kind, to_channels_last(b, x[0]), window, round_up));
    };
    const Tensors inputs{random(shape)};
    expect_kernels_match_plain(function, inputs);
    if (evaluate(function, inputs).size() == 6) continue;  // One pixel has nothing to transpose.
    EXPECT_EQ(Compiled(function, inputs, Isa::kPortable).steps(), std::vector<std::string>(window.rank(), "Pool"));
  }
}

TEST_F(LayoutMicrokernels, PlacesOfPooledMaxima) {
  for (int round = 0; round < 30; ++round) {
    Window window = round < 3 ? Window({2}) : random_window(1 + round % 3);
    if (round < 3) window.stride = {2};
    const Tensor image = round < 3 ? random({3, 8, round + 1}) : image_for(window, any({1, 5}));
    TensorRef(image).set(image.size() / 2, double{NAN});
    expect_kernels_match_plain([&](Builder& b, const Values& x) { return pool(b, PoolKind::kArgMax, x[0], window); },
                               {image}, 0);
  }
}

TEST_F(LayoutMicrokernels, ConvolutionsOfFewFiltersInEachGroup) {
  for (int round = 0; round < 60; ++round) {
    const Window window = random_window(static_cast<int>(any({1, 2, 2, 3})));
    const bool is_thin = round % 2 == 0;
    const int64_t groups = is_thin ? any({1, 1, 2}) : any({2, 5, 11});
    const int64_t depth = is_thin ? any({16, 21}) : any({2, 4, 8});
    const Tensor weights = weights_for(window, groups * (is_thin ? any({1, 2, 3}) : depth), depth);
    const Tensor bias = random({weights.shape()[0]});
    const bool is_constant = any({0, 1, 1}) == 1;
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* y = conv(b, x[0], is_constant ? b.constant(weights) : x[1], b.constant(bias), window, groups);
          return unary(b, UnaryKind::kTanh, relu(b, y));
        },
        {image_for(window, groups * depth), weights}, 5e-5, {"FusedConv"});
  }
}

TEST_F(LayoutMicrokernels, DepthwiseConvolutionOfOneLongChannel) {
  for (int round = 0; round < 20; ++round) {
    const Window window = random_window(2);
    const Tensor weights = weights_for(window, 1, 1);
    expect_kernels_match_plain(
        [&](Builder& b, const Values& x) { return conv(b, x[0], b.constant(weights), x[1], window); },
        {random({1, window.span(0) + 1, any({30, 67, 250}), 1}), random({1})}, 2e-5);
  }
}

TEST_F(LayoutMicrokernels, ProductsOfFewRowsOrOneColumnReadTheirOperandsInPlace) {
  for (int round = 0; round < 36; ++round) {
    const bool is_transposed = round % 2 == 0;
    const int64_t rows = round % 3 == 0 ? any({9, 1100}) : any({1, 2, 4});
    const int64_t columns = round % 3 == 0 ? 1 : any({2, 37, 1100});
    const int64_t depth = any({2, 8, 21});
    const int64_t batch = any({1, 3});
    const Function function = [&](Builder& b, const Values& x) {
      return relu(b, add(b, matmul(b, x[0], is_transposed ? transpose_matrices(b, x[1]) : x[1]), x[2]));
    };
    const Tensors inputs{random({batch, rows, depth}),
                         is_transposed ? random({batch, columns, depth}) : random({batch, depth, columns}),
                         random({batch, rows, columns})};
    expect_matches_plain(function, inputs, 2e-5, {"FusedMatMul"});
    EXPECT_EQ(Compiled(function, inputs, Isa::kPortable).method(inputs), "unpacked");
  }
}

TEST_F(LayoutMicrokernels, GroupNormsStayChannelsLastAndHoldUpUnderALargeMean) {
  for (int round = 0; round < 24; ++round) {
    const int64_t groups = any({1, 3, 8});
    const int64_t channels = groups * any({1, 2, 9}) + (groups == 1 ? 1 : 0);
    const Tensor by_group = random({groups, 1});
    const Tensor by_channel = random({channels, 1, 1});
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          Value* planes = to_channels_first(b, x[0]);
          Value* rows = norm(b, reshape_inferring(b, planes, {planes->dim(0), groups, -1}), 2, 1e-5F);
          Value* y = reshape(b, add(b, rows, b.constant(by_group)), planes->shape());
          return to_channels_last(b, add(b, mul(b, y, b.constant(by_channel)), b.constant(by_channel)));
        },
        {random_tensor({any({1, 2}), any({2, 31}), any({3, 20}), channels}, round, DType::kFloat32, 999, 1001)}, 2e-5,
        {"GroupNorm"});
  }
}

TEST_F(LayoutMicrokernels, ResizingBytes) {
  for (const auto filter : {Interpolation::Filter::kNearest, Interpolation::Filter::kLinear}) {
    expect_kernels_match_plain(
        [=](Builder& b, const Values& x) {
          Value* y = filter == Interpolation::Filter::kNearest ? x[0] : cast(b, x[0], DType::kFloat32);
          return resize(b, resize(b, y, 1, 23, {filter}), 0, 50, {filter});
        },
        {random_tensor({any({1, 37}), 61}, 1, DType::kUInt8)});
  }
}

TEST_F(LayoutMicrokernels, SamplingGridsAndRegions) {
  for (int round = 0; round < 27; ++round) {
    const GridSampling how{static_cast<Interpolation::Filter>(round % 3),
                           static_cast<GridSampling::Units>(round / 3 % 3),
                           static_cast<GridSampling::Outside>(round / 9)};
    const int64_t channels = any({1, 3, 37});
    const bool is_volume = round % 2 == 0;
    expect_kernels_match_plain([&](Builder& b, const Values& x) { return grid_sample(b, x[0], x[1], how); },
                               {random(is_volume ? Sizes{2, 3, 4, 5, channels} : Sizes{2, 4, 5, channels}),
                                random_tensor({2, 19, is_volume ? 3 : 2}, round, DType::kFloat32, -1.3, 1.3)});
  }
  for (const int64_t samples : {0, 2}) {
    expect_kernels_match_plain(
        [&](Builder& b, const Values& x) {
          return pool_regions(b, x[0], x[1], x[2], {RoiSampling::Mode::kMean, 3, 2, samples, samples, samples == 0});
        },
        {random({2, 9, 11, 37}), floats({3, 4}, {1, 2, 8.5, 7, -3, 0.3, 14, 4, 5, 5, 5.2, 12}),
         integers({3}, {0, 1, 1})});
  }
}

TEST_F(LayoutMicrokernels, SpaceToDepthOfPlanesIsOneTranspose) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        return to_channels_first(b, space_to_depth(b, to_channels_last(b, x[0]), 2, false));
      },
      {random({2, 3, 6, 38})}, 0, {"Transpose"});
}

TEST_F(LayoutMicrokernels, ThreadsShareTheItemsOfABatch) {
  expect_matches_plain([](Builder& b, const Values& x) { return fourier(b, x[0], 2, x[0]->dim(2), false, x[1]); },
                       {random({3, 37, 50, 2}), random({50})}, 0);
  for (const Sizes& shape : {Sizes{7, 53, 5, 5}, Sizes{4, 4}, Sizes{3, 0, 0}})
    expect_matches_plain([](Builder& b, const Values& x) { return determinant(b, x[0]); }, {random(shape)}, 0);
  expect_matches_plain([](Builder& b, const Values& x) { return softmax_of_bytes(b, x[0], 0.1); },
                       {random_tensor({5, 41, 67}, 1, DType::kInt8)}, 0);
}

}  // namespace
}  // namespace redpoll::test
