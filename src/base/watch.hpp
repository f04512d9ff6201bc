// Stopping work that has gone on for too long, or that is no longer wanted.
//
// Whatever can take long calls `count_work` as it goes, which now and then checks the thread's Watch and may throw.
// The executor, the thread pool, `widen` and `narrow`, and the functions of pieces.hpp all do so already.
#pragma once

#include <redpoll/run_options.hpp>

#include <utility>

#include "base/arithmetic.hpp"

namespace redpoll {

/// While this lives, the work of its thread is held to the options, and to those of any Watch that it is within.
class Watch {
 public:
  /// Throws to stop the work. It is called ten times a second, and only on the main thread, which handles signals.
  using Poll = void (*)();

  /// Throws LimitError if there is no time at all or the run is cancelled, and InputError if the timeout is NaN.
  explicit Watch(const RunOptions& options, Poll poll = nullptr);
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  /// Throws LimitError, or what a poll throws, if this thread's work is to stop. It takes a few nanoseconds.
  static void check();

  /// How many chances to stop its thread has had.
  int64_t checks() const { return checks_; }

  /// The innermost on this thread, or null.
  static Watch* current();

  /// While this lives, the thread works for the owner of a Watch, which may be null, and stops when that one does.
  class Helper {
   public:
    explicit Helper(const Watch* watch);
    ~Helper();
    Helper(const Helper&) = delete;
    Helper& operator=(const Helper&) = delete;
  };

 private:
  void enforce(int64_t now) const;
  void poll(int64_t now);

  RunOptions options_;
  Poll poll_;
  Watch* outer_;
  int64_t deadline_ = kInt64Max;  // In nanoseconds, as is the next.
  int64_t next_poll_ = 0;
  int64_t checks_ = 0;
  std::atomic<bool> is_interrupted_ = false;
};

namespace detail {
extern constinit thread_local int64_t cycles_until_check;
void settle_work();
}  // namespace detail

/// Notes work of roughly so many cycles. Throws as Watch::check and Allowance::spend do.
inline void count_work(int64_t cycles) {
  if ((detail::cycles_until_check -= cycles) < 0) detail::settle_work();
}

/// For the steps of a tight loop, in which even `count_work` would show: in a shared library, finding a thread's
/// variable is a call. What is short of a batch is counted only by `flush`.
class WorkBatch {
 public:
  void count(int64_t cycles) {
    if ((uncounted_ += cycles) > kCycles) [[unlikely]]
      flush();
  }
  void flush() { count_work(std::exchange(uncounted_, 0)); }

 private:
  static constexpr int64_t kCycles = 1 << 16;

  int64_t uncounted_ = 0;
};

}  // namespace redpoll
