// Sequences of tensors, and optionals. A negative position counts from the end.
//
// A sequence whose items and positions are known at load is resolved there, and leaves no nodes behind.
#pragma once

#include <optional>

#include "ops/builder/builder.hpp"

namespace redpoll {

Value* make_sequence(Builder& b, DType dtype, const Values& items);

/// The items of a sequence, if they are known at load.
std::optional<Values> known_items(const Value* sequence);

Value* sequence_length(Builder& b, Value* sequence);
Value* sequence_at(Builder& b, Value* sequence, Value* position);

/// A null position stands for the end.
Value* sequence_insert(Builder& b, Value* sequence, Value* item, Value* position);
Value* sequence_erase(Builder& b, Value* sequence, Value* position);

/// Joins the items along an axis that they have, or along a new one.
Value* join_sequence(Builder& b, Value* sequence, int64_t axis, bool is_new_axis);

/// `content` may be null, for an empty optional of the given type.
Value* make_optional(Builder& b, Value* content, Type type);

/// These two also take a value that is always present.
Value* has_content(Builder& b, Value* optional);
Value* content_of(Builder& b, Value* optional);

}  // namespace redpoll
