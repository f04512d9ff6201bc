// Operators on each string by itself. Those that need characters throw InputError for bytes that are not UTF-8.
#pragma once

#include <string>

#include "ops/builder/builder.hpp"

namespace redpoll {

/// The operands broadcast.
Value* join_strings(Builder& b, Value* x, Value* y);

enum class Digits { kEight, kSixDecimals };

/// A float gets these digits, or is "NaN", "INF" or "-INF".
Value* format_numbers(Builder& b, Value* x, Digits digits);

/// An integer type drops a fraction. A string that is no number is an InputError.
Value* parse_numbers(Builder& b, Value* x, DType to);

/// Maps each character by itself, as Unicode's simple case mappings do.
Value* change_case(Builder& b, Value* x, bool to_upper);

Value* matches_whole(Builder& b, Value* x, std::string_view pattern);

/// The 32-bit MurmurHash3 of each string, or of each number's bytes, as `to`.
Value* murmur_hash(Builder& b, Value* x, std::uint32_t seed, DType to);

void validate_strings(const Value* x);

}  // namespace redpoll
