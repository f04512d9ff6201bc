#pragma once

#include <functional>
#include <memory>

#include "nnapi/result.hpp"

/// Copies stand for the same event, so an execution can wait for one whose handle has been freed.
struct ANeuralNetworksEvent {
  /// Runs `work` on a thread of its own. The event comes with its result code.
  static ANeuralNetworksEvent start(std::function<int()> work);

  std::function<int()> wait;
  std::shared_ptr<const int> fence;  ///< A descriptor, if the event was made from one.
};
