#include "base/watch.hpp"

#include <cmath>
#include <utility>

#include "base/allowance.hpp"
#include "base/error.hpp"
#include "base/os/machine.hpp"

namespace redpoll {
namespace {

// Estimates of work can be far too low. At this rate that is harmless, and checking is still a thousandth of the time.
constexpr int64_t kCyclesPerCheck = 1 << 16;

// Python's poll may wait 5 ms for the interpreter, and people notice no delay as short as this.
constexpr int64_t kPollNanoseconds = 100'000'000;

// A timeout of more than a century is none.
constexpr double kMaxSeconds = 4e9;

constinit thread_local Watch* own_watch = nullptr;
constinit thread_local const Watch* helped_watch = nullptr;

}  // namespace

constinit thread_local int64_t detail::cycles_until_check = kCyclesPerCheck;

void detail::settle_work() {
  Allowance::spend(Cost::kWork, kCyclesPerCheck - std::exchange(cycles_until_check, kCyclesPerCheck));
  Watch::check();
}

Watch::Watch(const RunOptions& options, Poll poll) : options_(options), poll_(poll), outer_(own_watch) {
  int64_t now = 0;
  if (options.timeout) {
    const double seconds = options.timeout->count();
    if (std::isnan(seconds)) fail<InputError>("the timeout is not a number");
    now = clock_nanoseconds();
    if (seconds < kMaxSeconds) deadline_ = now + static_cast<int64_t>(std::ceil(std::max(seconds, 0.0) * 1e9));
  }
  enforce(now);
  own_watch = this;
}

Watch::~Watch() { own_watch = outer_; }

Watch* Watch::current() { return own_watch; }

void Watch::check() {
  if (own_watch == nullptr && helped_watch == nullptr) return;
  const int64_t now = coarse_clock_nanoseconds();
  for (const Watch* watch = helped_watch; watch != nullptr; watch = watch->outer_) watch->enforce(now);
  for (Watch* watch = own_watch; watch != nullptr; watch = watch->outer_) {
    ++watch->checks_;
    watch->enforce(now);
    if (watch->poll_ != nullptr && now >= watch->next_poll_) watch->poll(now);
  }
}

void Watch::enforce(int64_t now) const {
  if (now >= deadline_) fail<LimitError>("the run passed its timeout of {} s", options_.timeout->count());
  if (options_.cancellation != nullptr && options_.cancellation->is_cancelled())
    fail<LimitError>("the run was cancelled");
  if (is_interrupted_.load(std::memory_order_relaxed)) fail<LimitError>("the run was interrupted");
}

// The first call only starts the clock, so that short runs never poll.
void Watch::poll(int64_t now) {
  if (std::exchange(next_poll_, now + kPollNanoseconds) == 0 || !is_main_thread()) return;
  try {
    poll_();
  } catch (...) {
    is_interrupted_ = true;
    throw;
  }
}

Watch::Helper::Helper(const Watch* watch) { helped_watch = watch; }
Watch::Helper::~Helper() { helped_watch = nullptr; }

}  // namespace redpoll
