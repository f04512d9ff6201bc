#pragma once

#include "api/session.hpp"

namespace redpoll {

std::vector<StepProfile> profile(const Session& session, std::span<const Data> feeds);

/// A line for each step, then the totals for each kind.
std::string profile_table(const std::vector<StepProfile>& steps);

/// JSON in the Trace Event format.
std::string chrome_trace(const std::vector<StepProfile>& steps);

}  // namespace redpoll
