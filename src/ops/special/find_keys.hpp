#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

enum class Repeats { kFirstWins, kLastWins };

/// The int64 position of each element of `x` in the vector `keys`, or the count of keys if it is none of them. The two
/// have one type, which may be strings. NaN finds NaN.
Value* find_keys(Builder& b, Value* x, Value* keys, Repeats repeats);

/// The element of `values` at each of those positions, or the single element of `otherwise`.
Value* translate_keys(Builder& b, Value* x, Value* keys, Value* values, Value* otherwise, Repeats repeats);

}  // namespace redpoll
