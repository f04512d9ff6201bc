// Adding tokens to a cache of keys or values, which is [batch, heads, capacity, size].
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// The past, with new tokens written over it from a position that differs by row of the batch.
struct AppendToCache final : Operator {
  enum Input : size_t {
    kPast,    ///< Where it has fewer positions than the result, zeros follow it.
    kTokens,  ///< [batch, heads, tokens, size]
    kStarts,  ///< Integers of [batch].
  };

  /// What lies after the new tokens. A cache that is updated in place keeps what it has there.
  enum class Rest { kPast, kZeros };

  explicit AppendToCache(Rest after) : rest(after) {}
  std::string_view name() const override { return "AppendToCache"; }
  bool depends_on_width() const override { return true; }  // A cache keeps its own type.
  void evaluate(const Call& call) const override;

  /// Where the tokens of one row go. Throws InputError if `tokens` of them do not fit there.
  static int64_t start(const Call& call, int64_t row, int64_t tokens);

  Rest rest;
};

Value* append_to_cache(Builder& b, Value* past, Value* tokens, Value* starts, const Dim& capacity,
                       AppendToCache::Rest rest);

}  // namespace redpoll
