#pragma once

#include <atomic>

#include "runtime/plan.hpp"

namespace redpoll {

/// What a model keeps from one run to the next: the last inputs and outputs of its plan.
class State {
 public:
  void start_from(std::vector<Data> initial) { current_ = initial_ = std::move(initial); }
  void reset();

  /// Takes and gives the plan's other inputs and outputs. If there is any state, runs take turns, and one that fails
  /// leaves it as it was.
  std::vector<Data> run(const Plan& plan, std::span<const Data> feeds, std::span<const Tensor* const> buffers);

 private:
  class Turn;

  std::vector<Data> initial_;
  std::vector<Data> current_;
  std::atomic<int> holder_ = 0;  // The process in which a thread has the turn, or 0.
};

}  // namespace redpoll
