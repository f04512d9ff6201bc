// Attention over the caches of a language model's sequences, which it also appends to.
#pragma once

#include "base/paged_cache.hpp"
#include "ops/core/attention.hpp"

namespace redpoll {

/// The keys and values are those of the new tokens alone. Each is written at its own position in its own sequence's
/// cache, as Call::segments says, and each query then attends to that cache from that position.
///
/// A mask's last column is that of the last new token of the query's sequence. Columns before the sequence's first
/// token are padding, and are not read.
struct CachedAttention final : Operator {
  CachedAttention(Attention base, CacheLayer part, const Dim& most_keys)
      : attention(std::move(base)), layer(part), longest(most_keys) {}
  std::string_view name() const override { return "CachedAttention"; }
  bool is_foldable() const override { return false; }
  void evaluate(const Call& call) const override;
  int64_t working_bytes(const Call& call) const override;

  /// Those of the call. Throws InputError unless they have so many tokens between them, and none has more than `most`.
  static Segments segments(const Call& call, int64_t tokens, int64_t most);

  Attention attention;  ///< Its inputs are this operator's. It has no offsets and no lengths, and gives sums.
  CacheLayer layer;
  Dim longest;  ///< No sequence is longer, with its new tokens.
};

/// Operands as for `attention`, with as many keys as queries. Masks broadcast against
/// [batch, heads, queries, longest]. The options' offset is not used.
Value* cached_attention(Builder& b, const AttentionOperands& operands, const AttentionOptions& options,
                        const CacheLayer& layer, const Dim& longest);

}  // namespace redpoll
