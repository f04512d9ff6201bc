// Rows of small codes, stored as streams of bits with the least significant first. Each row starts a new word.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Each group of codes is stored as one number in base `radix`, whose lowest digit is the first code.
struct CodeGroups {
  /// Throws ModelError unless a code fits a byte and a group fits an int64.
  CodeGroups(int64_t base, int64_t codes);

  int64_t radix;
  int64_t size;       ///< The codes in a group.
  int64_t limit = 1;  ///< radix ^ size
  int bits = 0;       ///< The fewest that hold a group.
};

/// From uint8 codes to words of uint8 or uint32, along the last axis. A code that is too large is an InputError.
Value* pack_codes(Builder& b, Value* codes, const CodeGroups& groups, DType word);

/// The reverse, for rows of `count` codes. A group that is too large is an InputError.
Value* unpack_codes(Builder& b, Value* words, const CodeGroups& groups, const Dim& count);

}  // namespace redpoll
