// What the memory limit counts, and what is kept between runs.
#include "base/allowance.hpp"
#include "base/idle_blocks.hpp"
#include "harness.hpp"
#include "runtime/arena.hpp"

namespace redpoll::test {
namespace {

constexpr int64_t kMiB = 1 << 20;

// One run that needs so many bytes. Nothing is written to them.
void run_in(Arena& arena, const MemoryBudget& memory, int64_t bytes) {
  arena.resume(bytes);
  arena.reserve(bytes, 0);
  arena.rest(bytes);
  memory.idle().end_run();
}

TEST(MemoryBudget, RefundsWhatIsFreedOrHandedOver) {
  const MemoryBudget memory(1000);
  const Tensor kept = memory.tensor(DType::kUInt8, {600});
  EXPECT_THROW(memory.allocate(600), LimitError);
  MemoryBudget::hand_over(kept);
  EXPECT_NE(memory.allocate(1000), nullptr);
  EXPECT_EQ(memory.available(), 1000);
  EXPECT_THROW(memory.tensor(DType::kFloat32, {int64_t{1} << 40, int64_t{1} << 40}), LimitError);
}

TEST(MemoryBudget, IdleArenasDoNotCountAndMakeWay) {
  const MemoryBudget memory(1000);
  Arena first(memory);
  Arena second(memory);
  run_in(first, memory, 400);
  run_in(second, memory, 400);
  EXPECT_EQ(memory.available(), 1000);
  EXPECT_EQ(memory.idle().bytes(), 800);
  const Reservation some(memory, 500);
  EXPECT_EQ(memory.idle().bytes(), 400);
  const Reservation rest(memory, 500);
  EXPECT_EQ(memory.idle().bytes(), 0);
  EXPECT_THROW(run_in(first, memory, 1), LimitError);
}

TEST(MemoryBudget, NearTheLimitASmallRunDoesNotHoldALargeArena) {
  const MemoryBudget memory(kMiB);
  Arena arena(memory);
  run_in(arena, memory, kMiB / 2);
  arena.resume(100);
  arena.reserve(100, 0);
  EXPECT_EQ(memory.available(), kMiB - 100);
}

TEST(IdleBlocks, OneLargeRunLeavesNothingBehindAndSeveralKeepTheirBlockForAWhile) {
  const MemoryBudget memory(0);
  Arena arena(memory);
  const auto kept_after = [&](int64_t bytes) {
    run_in(arena, memory, bytes);
    return memory.idle().bytes();
  };
  EXPECT_EQ(kept_after(kMiB), kMiB);
  EXPECT_EQ(kept_after(40 * kMiB), 0);
  EXPECT_EQ(kept_after(40 * kMiB), 40 * kMiB);
  EXPECT_EQ(kept_after(kMiB), 40 * kMiB);
  for (int run = 0; run < 16; ++run) kept_after(kMiB);
  EXPECT_EQ(memory.idle().bytes(), kMiB);
}

TEST(IdleBlocks, ThoseOfPlansThatNoLongerRunAreGivenBackToo) {
  const MemoryBudget memory(0);
  Arena rare(memory);
  Arena usual(memory);
  run_in(rare, memory, 40 * kMiB);
  EXPECT_EQ(memory.idle().bytes(), 40 * kMiB);
  run_in(usual, memory, kMiB);
  EXPECT_EQ(memory.idle().bytes(), kMiB);
}

}  // namespace
}  // namespace redpoll::test
