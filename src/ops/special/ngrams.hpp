#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

struct Ngram {
  std::vector<int64_t> tokens;
  int64_t column;
  float weight;
};

/// For each row of the int64 matrix `tokens`, each n-gram's weight for every time that it occurs, or just `once`, as
/// float32 [rows, columns]. An occurrence may skip up to `max_skip` tokens, and skips as many between each of its own.
Value* count_ngrams(Builder& b, Value* tokens, const std::vector<Ngram>& ngrams, int64_t columns, int64_t max_skip,
                    bool once);

}  // namespace redpoll
