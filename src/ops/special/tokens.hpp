// Dividing strings into tokens.
#pragma once

#include <string>

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Gives the tokens along a new last axis, and the int64 count of each string's.
/// It divides at up to `max_splits` delimiters, or at all if that is negative. An empty delimiter stands for runs of
/// white space. Rows are padded with empty strings.
Values split_strings(Builder& b, Value* x, const std::string& delimiter, int64_t max_splits);

struct Tokenizing {
  std::string token;                    ///< A regular expression. With neither, each character is a token.
  std::vector<std::string> separators;  ///< Regular expressions. Each divides what those before it have left.
  int64_t min_characters = 1;
  bool has_marks = false;  ///< Whether each row's tokens stand between "\x02" and "\x03".
  std::string padding;
};

/// The tokens lie along a new last axis.
Value* tokenize(Builder& b, Value* x, const Tokenizing& how);

/// A vector of every choice of `size` words of one sentence, with up to `max_skip` words between neighbours. Each
/// shorter choice, if those are wanted, follows the ones that begin with it. A sentence of fewer words has none.
Value* skip_grams(Builder& b, Value* sentence, int64_t size, int64_t max_skip, bool includes_shorter);

}  // namespace redpoll
