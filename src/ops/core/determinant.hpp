#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Of each square matrix in the last two axes, which the result lacks.
Value* determinant(Builder& b, Value* x);

}  // namespace redpoll
