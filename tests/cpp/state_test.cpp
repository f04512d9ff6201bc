#include "api/state.hpp"

#include <gtest/gtest.h>

namespace redpoll {
namespace {

TEST(State, KeepsAFeedAsItWasDuringTheRun) {
  Graph delay;
  Value* feed = delay.add_input(Type::tensor(DType::kInt32, Shape{1}));
  delay.add_output(delay.add_input(feed->type));
  delay.add_output(feed);
  const Plan plan(delay, {MemoryBudget(0)});
  State state;
  state.start_from({Tensor(DType::kInt32, {1})});

  Tensor reused(DType::kInt32, {1});
  for (int32_t step = 1; step <= 3; ++step) {
    reused.values<int32_t>()[0] = step;
    const std::vector<Data> results = state.run(plan, std::array{Data(reused)}, {}, [](std::span<Data>) {});
    EXPECT_EQ(results[0].tensor().values<int32_t>()[0], step - 1);
  }
}

}  // namespace
}  // namespace redpoll
