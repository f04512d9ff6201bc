// What each scalar function means, on the wide types.
#pragma once

#include "base/dtype.hpp"
#include "ops/core/functions.hpp"

namespace redpoll {

/// Each of these replaces `count` values of `x` with the function's results. Wide is double, int64_t or uint64_t.
template <class Wide>
void apply(const UnaryFunction& function, Wide* x, int64_t count);

/// Throws InputError for an integer division by zero.
template <class Wide>
void apply(BinaryKind kind, Wide* x, const Wide* y, int64_t count);

/// The function that a reduction repeats, and the value that it starts from.
BinaryKind step_of(ReduceKind kind);
template <class Wide>
Wide identity_of(ReduceKind kind, DType dtype);

/// Throws InputError.
[[noreturn]] void fail_division_by_zero();

}  // namespace redpoll
