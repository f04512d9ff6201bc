#include "harness.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/cache.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"

namespace redpoll::test {
namespace {

class SharedBuffersTest : public Seeded {
 protected:
  // Runs with the first input's memory as the result's buffer, and says whether the result went straight there.
  static bool runs_in_place(const Function& function, const Tensors& inputs, const Tensor& want) {
    bool is_in_place = false;
    for (const Isa isa : runnable_isas()) {
      std::vector<Data> feeds;
      for (const Tensor& input : inputs) feeds.emplace_back(MemoryBudget(0).copy(input));
      for (size_t i = 1; i < inputs.size(); ++i) feeds[i] = inputs[i].data() == inputs[0].data() ? feeds[0] : feeds[i];
      const Tensor* buffer = &feeds[0].tensor();
      const Tensor got = Compiled(function, inputs, isa, {}, 3).plan->run(feeds, {&buffer, 1})[0].tensor();
      EXPECT_TRUE(is_close(got, want, 1e-6));
      is_in_place = got.data() == buffer->data();
    }
    return is_in_place;
  }

  static bool runs_in_place(const Function& function, const Tensors& inputs) {
    return runs_in_place(function, inputs, evaluate(function, inputs));
  }

  static Function append(AppendToCache::Rest rest) {
    return [rest](Builder& b, const Values& x) {
      return append_to_cache(b, x[0], swap_heads(b, x[1]), x[2], x[0]->dim(2), rest);
    };
  }
};

TEST_F(SharedBuffersTest, ACacheGetsItsNewTokensAndKeepsAllElse) {
  for (int round = 0; round < 16; ++round) {
    const int64_t tokens = any({0, 1, 5, 130});
    const int64_t room = any({1, 2, 170});
    const int64_t size = any({1, 7, 64});
    const DType dtype = round % 2 == 0 ? DType::kFloat32 : DType::kFloat16;
    const Tensors inputs{random_tensor({2, 3, tokens + room, size}, 1, dtype),
                         random_tensor({2, tokens, 3, size}, 2, dtype),
                         integers({2}, {static_cast<double>(any({0, 1})), static_cast<double>(room)})};
    const auto rest = round % 4 < 2 ? AppendToCache::Rest::kPast : AppendToCache::Rest::kZeros;
    EXPECT_TRUE(runs_in_place(append(rest), inputs, evaluate(append(AppendToCache::Rest::kPast), inputs)));
  }
}

TEST_F(SharedBuffersTest, AScatterUpdatesItsData) {
  for (const std::optional<BinaryKind> combine : {std::optional<BinaryKind>(), std::optional(BinaryKind::kAdd)}) {
    const Function update = [&](Builder& b, const Values& x) { return scatter(b, x[0], x[1], x[2], 1, combine); };
    EXPECT_TRUE(runs_in_place(update, {random({3, 700, 33}), integers({2}, {699, 4}), random({3, 2, 33})}));
    const Function by_tuples = [&](Builder& b, const Values& x) {
      return scatter_tuples(b, x[0], x[1], x[2], combine);
    };
    EXPECT_TRUE(runs_in_place(by_tuples, {random({3, 7, 5}), integers({2, 2}, {2, 6, 0, 1}), random({2, 5})}));
    const Function by_elements = [&](Builder& b, const Values& x) {
      return scatter_elements(b, x[0], x[1], x[2], 0, combine);
    };
    EXPECT_TRUE(runs_in_place(by_elements, {random({9, 2}), integers({1, 2}, {8, 3}), random({1, 2})}));
  }
}

TEST_F(SharedBuffersTest, AnInputThatIsStillNeededIsNotWrittenOver) {
  const Tensor square = random({5, 5});
  const Tensor order = integers({5}, {4, 3, 2, 1, 0});
  const Function from_itself = [](Builder& b, const Values& x) { return scatter(b, x[0], x[1], x[0], 0); };
  const Function from_another = [](Builder& b, const Values& x) { return scatter(b, x[0], x[1], x[2], 0); };
  EXPECT_FALSE(runs_in_place(from_itself, {square, order}));
  EXPECT_FALSE(runs_in_place(from_another, {square, order, square}));
  EXPECT_FALSE(runs_in_place([](Builder& b, const Values& x) { return transpose(b, x[0], {1, 0}); }, {square}));

  const Function transposed_past = [](Builder& b, const Values& x) {
    return append_to_cache(b, swap_heads(b, x[0]), x[1], x[2], 3, AppendToCache::Rest::kPast);
  };
  EXPECT_FALSE(runs_in_place(transposed_past, {random({1, 3, 3, 4}), random({1, 3, 1, 4}), integers({1}, {1})}));
}

TEST_F(SharedBuffersTest, AResultThatIsAnInputLeavesTheBufferFirst) {
  EXPECT_FALSE(runs_in_place([](Builder& /*b*/, const Values& x) { return x[0]; }, {random({4, 3})}));
}

}  // namespace
}  // namespace redpoll::test
