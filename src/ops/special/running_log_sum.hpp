#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// The logarithms of the running sums of e^x along an axis, without overflow or underflow on the way.
Value* running_log_sum_exp(Builder& b, Value* x, int64_t axis);

}  // namespace redpoll
