// Dividing strings into tokens, which lie along a new last axis. Each result comes with the int64 count of each
// string's tokens.
#pragma once

#include <string>

#include "ops/builder/builder.hpp"

namespace redpoll {

/// At up to `max_splits` delimiters, or at all if that is negative. An empty delimiter stands for runs of white space.
/// Rows are padded with empty strings.
Values split_strings(Builder& b, Value* x, const std::string& delimiter, int64_t max_splits);

struct Tokenizing {
  std::string token;                    ///< A regular expression. With neither, each character is a token.
  std::vector<std::string> separators;  ///< Regular expressions. Each divides what those before it have left.
  int64_t min_characters = 1;
  bool has_marks = false;  ///< Whether each row's tokens stand between "\x02" and "\x03".
  std::string padding;
};

Values tokenize(Builder& b, Value* x, const Tokenizing& how);

}  // namespace redpoll
