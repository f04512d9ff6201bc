// The time limits of compilations, of executions, and of each loop.
#pragma once

#include "base/function_ref.hpp"
#include "ops/builder/builder.hpp"

namespace redpoll::nnapi {

/// Times and durations are in nanoseconds.
inline constexpr uint64_t kNever = UINT64_MAX;
inline constexpr uint64_t kDefaultLoopTimeout = 2'000'000'000;
inline constexpr uint64_t kMaxLoopTimeout = 15'000'000'000;

uint64_t now();

/// When a timeout that starts now ends. A timeout of 0 never does.
uint64_t deadline_after(uint64_t timeout);

/// Throws MISSED_DEADLINE_TRANSIENT once the deadline has passed.
void check_deadline(uint64_t deadline);

/// Calls `action`, and stops it with the same code when the deadline comes.
void run_until(uint64_t deadline, FunctionRef<void()> action);

/// It applies to the plans that this thread runs from now on.
void set_loop_timeout(uint64_t timeout);

/// The time at which a run gets here, which is after `earlier` has been computed.
Value* read_clock(Builder& b, Value* earlier);

/// Passes a loop's condition on, unless the loop that began at `start` is out of time.
Value* within_time(Builder& b, Value* condition, Value* start);

}  // namespace redpoll::nnapi
