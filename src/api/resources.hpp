// What every kind of model does about threads and memory.
#pragma once

#include <algorithm>

#include "base/error.hpp"
#include "base/os/machine.hpp"

namespace redpoll {

/// From an option, in which 0 stands for one on each physical core.
inline int thread_count(int asked) {
  if (asked < 0) fail<InputError>("threads cannot be {}", asked);
  if (asked == 1) return 1;
  return asked == 0 ? physical_cores() : std::min(asked, logical_cores());
}

/// Small allocations do not go through the budget, and the system can refuse those too.
template <class Action>
auto within_memory(const Action& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    throw LimitError("the system is out of memory");
  } catch (const std::length_error&) {
    throw LimitError("a list is too long for any memory");
  }
}

}  // namespace redpoll
