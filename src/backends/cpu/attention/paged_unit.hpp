// One unit of attention over paged caches: a block of tokens, and all the heads that share one head of the cache.
//
// The keys are cut into parts at fixed positions. Each part has a softmax of its own, and those are joined in order. So
// a token's result is the same to the last bit, whatever else is in the run and however many threads there are.
#pragma once

#include "backends/cpu/attention/problem.hpp"
#include "ops/core/cached_attention.hpp"

namespace redpoll::cpu {

/// The scores of a block and a part stay in the nearest two caches, and are enough to pay for joining.
inline constexpr int64_t kPartKeys = 4 * kPageTokens;

/// For each row of a unit: the state of a softmax, and the sums of the values under its weights.
struct Partial {
  float* sums;
  RowWeights* weights;
};

/// What the units of one node share, at one set of shapes.
struct PagedProblem {
  PagedProblem(const Strided<CachedAttention>& node, const Context& context, const Call& call, int64_t most_tokens);

  int64_t partial_floats() const {
    return sum_floats + scratch_floats(rows * int64_t{sizeof(RowWeights)} / kFloatBytes);
  }
  Partial partial_at(float* floats) const { return {floats, reinterpret_cast<RowWeights*>(floats + sum_floats)}; }

  /// The scratch memory of one unit.
  int64_t unit_floats() const { return query_floats + rows * score_stride + 2 * partial_floats(); }

  const CachedAttention& op;
  const Microkernels& ukernels;
  AttentionProblem operands;
  int64_t longest;
  int64_t sharing;       ///< Heads of queries for each of the cache.
  int64_t block_tokens;  ///< Of a full block, as are the rows.
  int64_t rows;
  int64_t score_stride;
  int64_t query_floats;
  int64_t sum_floats;
};

/// Neighbouring tokens of one sequence, in one row of the batch.
struct TokenBlock {
  const Segment* segment;
  int64_t position;
  int64_t batch_row;
  int64_t query;  ///< Within that row.
  int64_t tokens;
};

/// Its rows are the block's tokens, for each head in turn.
class PagedUnit {
 public:
  struct Place {
    const TokenBlock& block;
    int64_t head;  ///< Of the cache.
  };

  /// `next` is the unit that the thread is likely to take after this one. With `appends`, `attend` calls `append` just
  /// before it needs the new keys, when their page has been fetched.
  PagedUnit(const PagedProblem& problem, const Place& place, const Place& next, bool appends, float* scratch);

  /// Writes the block's keys and values into the cache.
  void append() const;

  bool sees(int64_t part) const { return part * kPartKeys < last_key_ && (part + 1) * kPartKeys > first_key_; }

  /// `load_queries` must come first.
  void load_queries() const;
  Partial attend(int64_t part, const Partial& result) const;
  Partial attend(int64_t part) const { return attend(part, own_partial(0)); }

  /// Joins the parts that the block sees, and writes its results.
  void finish(FunctionRef<Partial(int64_t part)> partial_of) const;

 private:
  Extents head_of(int64_t row) const { return {block_.batch_row, head_ * p_.sharing + row / block_.tokens}; }
  Partial own_partial(int64_t i) const {
    return p_.partial_at(scores_ + p_.rows * p_.score_stride + i * p_.partial_floats());
  }
  int64_t first_key(const TokenBlock& block) const;
  const std::byte* keys_after(int64_t end, int64_t distance) const;
  void weigh(int64_t first, int64_t last, RowWeights* weights) const;

  const PagedProblem& p_;
  const CacheLayer& layer_;
  const TokenBlock& block_;
  int64_t head_;
  Place next_;
  bool appends_;
  int64_t rows_;
  float* queries_;
  float* scores_;
  int64_t first_key_;  // The start of a page.
  int64_t last_key_;
};

}  // namespace redpoll::cpu
