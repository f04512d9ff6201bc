#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Of each square matrix in the last two axes. A singular one gives infinities or NaN.
Value* matrix_inverse(Builder& b, Value* x);

}  // namespace redpoll
