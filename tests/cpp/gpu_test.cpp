// What is particular to the GPU backend. The tests of its operators are those of the processor's: see `ways`.
#include <redpoll/redpoll.hpp>
#include <thread>

#include "harness.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "runtime/recorder.hpp"

namespace redpoll::test {
namespace {

class Gpu : public Seeded {
 protected:
  using Names = std::vector<std::string>;

  void SetUp() override {
    if (!tested_device()) GTEST_SKIP() << "REDPOLL_TEST_DEVICE is not set";
  }

  static Way gpu(Precision precision = Precision::kFloat32) {
    Way way = ways().front();
    way.precision = precision;
    return way;
  }

  // Checks the result, and gives the operator of each step. For one on the host, that is followed by the reason.
  static Names steps(const Function& function, const Tensors& inputs) {
    const Tensor want = Compiled(function, inputs, std::nullopt)(inputs);
    const Compiled compiled(function, inputs, gpu());
    EXPECT_TRUE(is_close(compiled(inputs), want, 2e-5));
    const Recorder recorder;
    EXPECT_TRUE(is_close(compiled(inputs), want, 2e-5));
    Names names;
    for (const Recorder::Record& record : recorder.records())
      names.push_back(record.is_on_device ? std::string(record.op) : text("host: {}", record.fallback));
    return names;
  }

  // One plan, as one region, for a first input of each of these shapes.
  void expect_any_size(const Function& function, const std::vector<int>& axes, const std::vector<Sizes>& shapes) {
    const Compiled compiled(function, {random(shapes[0])}, gpu(), axes);
    EXPECT_EQ(compiled.steps(), Names{"Region"});
    for (const Sizes& shape : shapes) {
      const Tensors inputs{random(shape)};
      EXPECT_TRUE(is_close(compiled(inputs), Compiled(function, inputs, std::nullopt)(inputs), 5e-5))
          << to_string(shape);
    }
  }

  static Value* dense(Builder& b, Value* x, int64_t columns) {
    return matmul(b, x, b.constant(random_tensor({x->dim(-1).constant(), columns})));
  }
};

TEST_F(Gpu, TheApiListsItAndLoadsOnIt) {
  const std::filesystem::path digits = REDPOLL_EXAMPLES "/digits/digits.onnx";
  const Model model = Model::load(digits, {.device = devices().at(1).name});
  const Tensor images = random({3, 1, 8, 8});
  EXPECT_TRUE(is_close(model.run(images)[0], Model::load(digits).run(images)[0], 1e-4));
  EXPECT_TRUE(model.profile({{"image", images}}).back().is_on_gpu);
}

TEST_F(Gpu, AProductTakesAnyNumberOfRows) {
  expect_any_size([](Builder& b, const Values& x) { return dense(b, x[0], 70); }, {0, 1},
                  {{1, 1, 36}, {2, 2, 36}, {1, 5, 36}, {3, 43, 36}, {0, 7, 36}, {1, 3, 36}});
  expect_any_size([](Builder& b, const Values& x) { return matmul(b, x[0], transpose_matrices(b, x[0])); }, {0, 1, 2},
                  {{3, 1, 7}, {2, 67, 33}, {1, 4, 0}, {5, 4, 130}});
}

TEST_F(Gpu, WindowsTakeAnyImage) {
  const auto network = [](Builder& b, const Values& x) {
    Value* y = relu(b, conv(b, x[0], b.constant(random_tensor({8, 3, 3, 3})), nullptr, square(3, 2)));
    y = conv(b, y, b.constant(random_tensor({8, 3, 3, 1})), b.constant(random_tensor({8})), square(3), 8);
    return reduce(b, ReduceKind::kMean, pool(b, PoolKind::kMax, y, square(3)), {2});
  };
  expect_any_size(network, {0, 1, 2}, {{1, 1, 1, 3}, {2, 19, 23, 3}, {1, 4, 3, 3}, {1, 3, 70, 3}});
}

TEST_F(Gpu, AttentionTakesAnyLength) {
  const auto layer = [](Builder& b, const Values& x) {
    Value* heads = split_heads(b, norm(b, x[0], -1, 1e-5F), 2);
    return softmax(b, merge_heads(b, attention(b, {heads, heads, heads}, {.after = 0})), 1);
  };
  expect_any_size(layer, {0, 1}, {{1, 1, 24}, {2, 3, 24}, {1, 4, 24}, {2, 97, 24}});
}

TEST_F(Gpu, LongLinesAreReducedInParts) {
  expect_any_size([](Builder& b, const Values& x) { return reduce(b, ReduceKind::kMean, mul(b, x[0], x[0]), {1}); },
                  {0, 1, 2}, {{2, 5, 3}, {2, 4097, 3}, {1, 100'003, 1}, {600, 4100, 1}});
}

TEST_F(Gpu, MoreWorkgroupsThanOneAxisOfADispatchHolds) {
  expect_any_size([](Builder& b, const Values& x) { return add(b, x[0], 1.0); }, {0}, {{65'537 * 64 + 1}});
}

TEST_F(Gpu, AnEpilogueIsPartOfItsProducer) {
  const auto block = [](Builder& b, const Values& x) {
    Value* y = reshape(b, dense(b, x[0], 12), {2, 5, 12});
    return relu(b, add(b, unary(b, UnaryKind::kGelu, add(b, y, x[1])), x[2]));
  };
  EXPECT_EQ(steps(block, {random({10, 7}), random({12}), random({2, 5, 12})}), (Names{"Region", "MatMul"}));
  const auto scaled = [](Builder& b, const Values& x) { return mul(b, softmax(b, x[0], 1), x[1]); };
  EXPECT_EQ(steps(scaled, {random({3, 5, 6}), random({3, 1, 6})}), (Names{"Region", "Softmax"}));
}

TEST_F(Gpu, AChainThatIsFullIsFollowedByAnother) {
  const auto many_functions = [](Builder& b, const Values& x) {
    Value* y = x[0];
    for (int i = 0; i < 12; ++i) y = unary(b, i % 2 == 0 ? UnaryKind::kSoftsign : UnaryKind::kNeg, y);
    return y;
  };
  const auto many_operands = [](Builder& b, const Values& x) {
    Value* y = x[0];
    for (size_t i = 1; i < x.size(); ++i) y = sub(b, x[i], y);
    return y;
  };
  const Names two{"Region", "Elementwise", "Elementwise"};
  EXPECT_EQ(steps(many_functions, {random({3, 5})}), two);
  EXPECT_EQ(
      steps(many_operands, {random({3, 4}), random({4}), random({3, 1}), random({}), random({3, 4}), random({1, 4})}),
      two);
}

TEST_F(Gpu, ValuesThatPassAStepOfTheHostStayOnTheDevice) {
  const auto function = [](Builder& b, const Values& x) {
    Value* skip = dense(b, x[0], 8);
    Value* totals = cumulate(b, ReduceKind::kSum, dense(b, skip, 6), 0);
    return add(b, reshape(b, dense(b, totals, 8), {40}), reshape(b, skip, {40}));
  };
  const Tensors inputs{random({5, 3})};
  EXPECT_EQ(steps(function, inputs),
            (Names{"Region", "MatMul", "MatMul", "host: it has no shader", "Region", "MatMul", "Elementwise"}));
  const Compiled compiled(function, inputs, gpu());
  EXPECT_EQ(compiled.plan->program().stages[0].steps[0].outputs.size(), 2U);  // One result, and the handle.
}

TEST_F(Gpu, BranchesShareTheirTripsToTheHost) {
  const auto function = [](Builder& b, const Values& x) {
    const auto branch = [&](int64_t columns) {
      return dense(b, cumulate(b, ReduceKind::kSum, dense(b, x[0], columns), 0), 4);
    };
    Value* first = branch(5);
    return add(b, first, branch(6));
  };
  EXPECT_EQ(std::ranges::count(steps(function, {random({3, 7})}), "Region"), 2);
}

TEST_F(Gpu, LightWorkAmongStepsOfTheHostStaysThere) {
  const auto function = [](Builder& b, const Values& x) {
    Value* y = softmax(b, cumulate(b, ReduceKind::kSum, x[0], 0), 1);
    return relu(b, cumulate(b, ReduceKind::kSum, y, 0));
  };
  const Names names = steps(function, {random({4, 5})});
  EXPECT_EQ(std::ranges::count(names, "Region"), 0);
  EXPECT_TRUE(mentions(join(names), {"cost more than its work"}));
}

TEST_F(Gpu, ABadIndexIsAnErrorThatLeavesThePlanUsable) {
  const auto function = [](Builder& b, const Values& x) {
    return dense(b, gather(b, b.constant(random_tensor({9, 4})), x[0], 0), 3);
  };
  const Tensors good{integers({2}, {8, -9})};
  EXPECT_EQ(steps(function, good), (Names{"Region", "Gather", "MatMul"}));
  const Compiled compiled(function, good, gpu());
  EXPECT_TRUE(mentions(error_of<InputError>([&] { compiled({integers({2}, {0, 9})}); }), {"subject", "index 9"}));
  EXPECT_TRUE(is_close(compiled(good), evaluate(function, good), 1e-5));
}

TEST_F(Gpu, ConcurrentRunsOfDifferentSizes) {
  const auto function = [](Builder& b, const Values& x) {
    Value* y = dense(b, x[0], 8);
    return add(b, y, dense(b, cumulate(b, ReduceKind::kSum, y, 1), 8));
  };
  const Compiled compiled(function, {random({1, 8})}, gpu(), {0});
  const Compiled plain(function, {random({1, 8})}, std::nullopt, {0});
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (unsigned seed = 0; seed < 3; ++seed) {
    threads.emplace_back([&, seed] {
      for (int64_t rows = 1; rows < 200; rows += 9 + seed) {
        const Tensors inputs{random_tensor({rows, 8}, seed)};
        EXPECT_TRUE(is_close(compiled(inputs), plain(inputs), 1e-5));
      }
    });
  }
}

TEST_F(Gpu, Float16StoresHalvesInEveryShader) {
  const auto network = [](Builder& b, const Values& x) {
    Value* y = conv(b, x[0], b.constant(random_tensor({32, 3, 3, 3})), nullptr, square(3));
    y = conv(b, relu(b, y), b.constant(random_tensor({32, 3, 3, 1})), nullptr, square(3), 32);
    y = concat(b, {pool(b, PoolKind::kMean, y, square(3)), y}, 1);
    Value* heads = split_heads(b, norm(b, reshape(b, y, {1, 50, 32}), -1, 1e-5F), 2);
    y = transpose_matrices(b, merge_heads(b, attention(b, {heads, heads, heads})));
    return dense(b, reduce(b, ReduceKind::kMean, mul(b, softmax(b, y, 2), y), {1}), 9);
  };
  const Tensors inputs{random({1, 5, 5, 3})};
  const Tensor want = Compiled(network, inputs, std::nullopt)(inputs);
  const Tensor got = Compiled(network, inputs, gpu(Precision::kFloat16))(inputs);
  EXPECT_TRUE(is_close(got, want, 5e-3));
  EXPECT_FALSE(is_close(got, want, 2e-5));
  EXPECT_TRUE(is_close(Compiled(network, inputs, gpu())(inputs), want, 2e-5));
}

// In float16, a sum of ones stops at 2048, and nothing is greater than 65504.
TEST_F(Gpu, Float16AddsInFloat32AndKeepsWhatItCannotHold) {
  for (const double weight : {1.0, 131072.0}) {
    const auto function = [&](Builder& b, const Values& x) {
      return matmul(b, x[0], b.constant(floats({4099, 2}, std::vector<double>(size_t{2} * 4099, weight))));
    };
    for (const int64_t rows : {1, 9}) {
      const Tensors ones{floats({rows, 4099}, std::vector<double>(rows * 4099, 1))};
      EXPECT_EQ(values_of(Compiled(function, ones, gpu(Precision::kFloat16))(ones))[0], 4099 * weight);
    }
  }
}

}  // namespace
}  // namespace redpoll::test
