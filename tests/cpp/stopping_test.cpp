// Timeouts and cancellation. What could not be stopped would hang.
#include <redpoll/redpoll.hpp>
#include <thread>

#include "api/state.hpp"
#include "base/thread_pool.hpp"
#include "base/watch.hpp"
#include "harness.hpp"
#include "ops/core/control.hpp"
#include "ops/core/elementwise.hpp"

namespace redpoll::test {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void work_forever() {
  while (true) count_work(100);
}

// Adds 1 to x[1], x[0] times.
Value* count_up(Builder& b, const Values& x) {
  return loop(b, {x[0], nullptr, {x[1]}}, [](Builder& inner, const Values& state) {
    return Values{state[1], add(inner, state[2], 1.0)};
  })[0];
}

TEST(Stopping, AnotherThreadCancelsOneOfTwoRuns) {
  const Tensor zero = floats({}, {0});
  const Compiled plan(count_up, {integers({}, {1}), zero}, choose_isa());
  Cancellation cancellation;
  std::string message;
  std::thread endless([&] {
    message = error_of<LimitError>([&] {
      const Watch watch({.cancellation = &cancellation});
      plan({integers({}, {0x1p62}), zero});
    });
  });
  EXPECT_EQ(values_of(plan({integers({}, {2000}), zero}))[0], 2000);
  cancellation.cancel();
  endless.join();
  EXPECT_TRUE(mentions(message, {"cancelled"}));
  EXPECT_EQ(values_of(plan({integers({}, {3}), zero}))[0], 3);
}

TEST(Stopping, LeavesTheStateAsItWas) {
  Graph counter;
  Builder b(counter, MemoryBudget(0));
  b.set_origin(std::make_shared<Origin>());
  Value* total = count_up(b, {counter.add_input(Type::tensor(DType::kInt64, Shape{})),
                              counter.add_input(Type::tensor(DType::kFloat32, Shape{}))});
  counter.add_output(total);
  counter.add_output(total);
  const Plan plan(counter, {b.memory()});
  State state;
  state.start_from({floats({}, {0})});
  const auto count = [&](double trips, const RunOptions& options, bool delivers_forever = false) {
    const Watch watch(options);
    const auto deliver = [&](std::span<Data>) {
      if (delivers_forever) work_forever();
    };
    return values_of(state.run(plan, std::array{Data(integers({}, {trips}))}, {}, deliver)[0].tensor())[0];
  };
  EXPECT_EQ(count(2, {}), 2);
  EXPECT_THROW(count(0x1p62, {.timeout = 10ms}), LimitError);
  EXPECT_THROW(count(1, {.timeout = 10ms}, true), LimitError);
  EXPECT_EQ(count(3, {}), 5);
}

TEST(Stopping, ReachesEveryThreadOfThePool) {
  ThreadPool pool(3);
  const auto endless = [&] { pool.run(100, 3, [](int64_t, int) { work_forever(); }); };
  EXPECT_TRUE(mentions(error_of<LimitError>([&] {
                         const Watch outer({.timeout = 20ms});
                         const Watch inner({});
                         endless();
                       }),
                       {"timeout of 0.02 s"}));
  {
    const Watch watch({}, [] { throw std::domain_error("a signal"); });
    EXPECT_THROW(endless(), std::domain_error);
  }
  std::atomic<int> done = 0;
  pool.run(100, 3, [&](int64_t, int) { ++done; });
  EXPECT_EQ(done, 100);
}

TEST(Stopping, ThroughThePublicApi) {
  const Model model = Model::load(REDPOLL_EXAMPLES "/digits/digits.onnx");
  const NamedData feeds{{"image", random_tensor({1, 1, 8, 8})}};
  Cancellation cancellation;
  const RunOptions options{.timeout = 1h, .cancellation = &cancellation};
  EXPECT_TRUE(is_close(model.run(feeds, {}, options)[0], model.run(feeds)[0], 0));
  EXPECT_THROW(model.run(feeds, {}, {.timeout = 0s}), LimitError);
  cancellation.cancel();
  EXPECT_THROW(model.run(feeds, {}, options), LimitError);
}

}  // namespace
}  // namespace redpoll::test
