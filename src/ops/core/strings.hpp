// What the core operators become when their operands are strings.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

Value* string_scalar(Builder& b, std::string_view string);

/// An int64 for each string, such that the numbers compare as the strings' bytes do.
Value* string_ranks(Builder& b, Value* x);

Value* equal_strings(Builder& b, Value* x, Value* y);
Value* select_strings(Builder& b, Value* condition, Value* if_true, Value* if_false);

}  // namespace redpoll
