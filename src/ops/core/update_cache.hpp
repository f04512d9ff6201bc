// A language model's keys or values as one tensor, for a graph that spells its attention out.
#pragma once

#include "base/paged_cache.hpp"
#include "ops/builder/builder.hpp"

namespace redpoll {

/// Appends each row of the batch to its own sequence's cache, as Call::segments says, and gives all that the caches
/// then hold. Zeros pad a shorter sequence in front.
struct UpdateCache final : Operator {
  UpdateCache(CacheLayer part, bool keys) : layer(part), of_keys(keys) {}
  std::string_view name() const override { return "UpdateCache"; }
  bool is_foldable() const override { return false; }
  void evaluate(const Call& call) const override;

  CacheLayer layer;
  bool of_keys;
};

/// From [batch, heads, tokens, size] to [batch, heads, longest, size].
Value* update_cache(Builder& b, Value* tokens, const CacheLayer& layer, bool of_keys, const Dim& longest);

}  // namespace redpoll
