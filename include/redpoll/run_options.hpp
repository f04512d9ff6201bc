#pragma once

#include <atomic>
#include <chrono>
#include <optional>

namespace redpoll {

/// Stops the runs that are given it, whether they have begun or not. It must outlast them.
class Cancellation {
 public:
  /// Any thread may call this, and so may a signal handler. It cannot be undone.
  void cancel() noexcept { is_cancelled_.store(true, std::memory_order_relaxed); }
  bool is_cancelled() const noexcept { return is_cancelled_.load(std::memory_order_relaxed); }

 private:
  std::atomic<bool> is_cancelled_ = false;
};

/// A run that is stopped throws LimitError. The model still works, and its state is as it was before that run.
struct RunOptions {
  std::optional<std::chrono::duration<double>> timeout;  ///< From the start of the run.
  const Cancellation* cancellation = nullptr;
};

}  // namespace redpoll
