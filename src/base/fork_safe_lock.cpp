#include "base/fork_safe_lock.hpp"

#include "base/os/machine.hpp"
#include "base/watch.hpp"

namespace redpoll {
namespace {

constexpr int kAwaited = 1;

// How long a timeout or a cancellation can go unnoticed by a thread that waits.
constexpr int64_t kLockSleepNanoseconds = 1'000'000;

}  // namespace

void ForkSafeLock::lock() {
  const int held = fork_generation() << 1;
  if (int free = 0; word_.compare_exchange_strong(free, held, std::memory_order_acquire)) return;
  while ((word_.exchange(held | kAwaited, std::memory_order_acquire) & ~kAwaited) == held) {
    Watch::check();
    sleep_on(word_, held | kAwaited, kLockSleepNanoseconds);
  }
}

void ForkSafeLock::unlock() {
  if ((word_.exchange(0, std::memory_order_release) & kAwaited) != 0) wake_one(word_);
}

}  // namespace redpoll
