#pragma once

#include "api/session.hpp"
#include "base/function_ref.hpp"

namespace redpoll {

/// The steps that `run` executes on this thread. Without a backend there are no ceilings.
std::vector<StepProfile> profile(const Backend* backend, FunctionRef<void()> run);
std::vector<StepProfile> profile(const Session& session, std::span<const Data> feeds);

/// A line for each step, then the totals for each kind.
std::string profile_table(const std::vector<StepProfile>& steps);

/// JSON in the Trace Event format.
std::string chrome_trace(const std::vector<StepProfile>& steps);

}  // namespace redpoll
