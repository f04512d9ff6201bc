// Tensors of strings.
//
// An element is the address of a string's length and bytes, or null for an empty one. So whatever only moves elements
// moves strings too, and its result borrows them from its operands. A tensor from `MemoryBudget::strings`, `copy` or
// `keep` holds its strings in its own block.
#pragma once

#include <string_view>
#include <vector>

#include "base/tensor_ref.hpp"

namespace redpoll {

/// A zero byte follows it.
std::string_view string_at(const TensorRef& tensor, int64_t index);

/// The bytes of a block that holds these strings and their elements.
int64_t packed_size(std::span<const std::string_view> strings);
void pack_strings(std::span<const std::string_view> strings, void* block);

/// The bytes of the UTF-8 character that `text` starts with, or 0 if it starts with none.
size_t character_size(std::string_view text);

/// Throws InputError unless `text` is UTF-8.
int64_t count_characters(std::string_view text);

/// Text from a file, made fit for a message or a name: valid UTF-8 with no control characters.
std::string printable(std::string_view raw);

}  // namespace redpoll
