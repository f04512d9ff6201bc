// What a forked child finds.
#include <sys/wait.h>
#include <unistd.h>

#include <mutex>

#include "base/allowance.hpp"
#include "base/fork_safe_lock.hpp"
#include "harness.hpp"

namespace redpoll::test {
namespace {

TEST(ForkSafeLock, IsFreeInAChild) {
  ForkSafeLock lock;
  const std::lock_guard guard(lock);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    lock.lock();
    _exit(0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(MemoryBudget, AChildCountsWhatLastsAndNotItsParentsRuns) {
  const MemoryBudget memory(1000);
  const auto weights = [&] {
    const Allowance loading(memory, 0);
    return memory.allocate(100);
  }();
  std::shared_ptr<void> result = memory.allocate(300);
  Reservation working(memory, 200);
  const pid_t child = fork();
  if (child == 0) {
    std::vector<int64_t> seen{memory.available()};
    result.reset();
    seen.push_back(memory.available());
    working.grow(50);
    seen.push_back(memory.available());
    working.resize(0);
    seen.push_back(memory.available());
    _exit(seen == Sizes{900, 900, 650, 900} ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(memory.available(), 400);
}

}  // namespace
}  // namespace redpoll::test
