#pragma once

#include <atomic>

#include "base/fork_safe_lock.hpp"
#include "base/function_ref.hpp"
#include "runtime/plan.hpp"

namespace redpoll {

/// What a model keeps from one run to the next: the last inputs and outputs of its plan.
class State {
 public:
  ~State() { replace(nullptr); }

  void start_from(std::vector<Data> initial) { initial_ = std::move(initial); }
  void reset();

  /// Takes and gives the plan's other inputs and outputs, the latter as `deliver` leaves them. If there is any state,
  /// runs take turns, and one that fails, even in `deliver`, leaves it as it was.
  std::vector<Data> run(const Plan& plan, std::span<const Data> feeds, std::span<const Tensor* const> buffers,
                        FunctionRef<void(std::span<Data>)> deliver);

 private:
  void replace(std::unique_ptr<const std::vector<Data>> next) { delete latest_.exchange(next.release()); }

  std::vector<Data> initial_;
  std::atomic<const std::vector<Data>*> latest_ = nullptr;  // Owned. Null stands for the initial state.
  ForkSafeLock turn_;
};

}  // namespace redpoll
