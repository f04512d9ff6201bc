// Scaled dot-product attention: softmax(masks(cap(queries times keys * scale))) times values.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "ops/builder/builder.hpp"

namespace redpoll {

/// What a mask does to the scores that it broadcasts against.
struct MaskRule {
  enum class Kind {
    kAdd,   ///< The mask holds floats.
    kKeep,  ///< Where a bool is false, `fill` replaces the score.
    kHide,  ///< Where it is true.
  };

  Kind kind = Kind::kAdd;
  float fill = -INFINITY;
};

struct AttentionOptions {
  /// What becomes of a row whose softmax is undefined. With no keys at all, the result is always zero.
  enum class Undefined {
    kZeroIfHidden,  ///< Zero if every score is minus infinity. A NaN among the scores stays.
    kZero,
    kNaN,
  };

  enum class Result {
    kSums,     ///< [..., queries, value size]
    kScores,   ///< [..., queries, keys], as they enter the softmax.
    kWeights,  ///< The same, as they leave it.
  };

  std::optional<float> scale;  ///< If absent, one over the root of the size.
  float cap = 0;               ///< Unless it is 0, a score s becomes cap * tanh(s / cap), before the masks.

  /// A query at position p sees the keys from p - before to p + after. So causal attention has `after` = 0.
  std::optional<int64_t> before;
  std::optional<int64_t> after;
  Dim offset = 0;  ///< The position of the first query.

  Undefined undefined = Undefined::kZeroIfHidden;
  Result result = Result::kSums;
};

/// Floats may be of any type, and the result has that of the queries. The last three may be null.
struct AttentionOperands {
  struct Mask {
    Value* value;
    MaskRule rule;
  };

  Value* queries;            ///< [batch, heads, queries, size]
  Value* keys;               ///< [batch, shared heads, keys, size]
  Value* values;             ///< [batch, shared heads, keys, value size]
  std::vector<Mask> masks;   ///< They apply in this order.
  Value* offsets = nullptr;  ///< Integers of [batch], which are added to the options' offset.
  Value* lengths = nullptr;  ///< Integers of [batch]: how many keys are valid. The others are never read.
  Value* sinks = nullptr;    ///< [heads]: one more score in each row, which has no value to weigh.
};

/// The keys that the queries of one head see: query i those in [first(i), last(i)).
struct KeyBand {
  int64_t first(int64_t query) const { return std::clamp<int64_t>(from + query, 0, length); }
  int64_t last(int64_t query) const { return std::clamp(to + query, first(query), length); }

  int64_t from;
  int64_t to;
  int64_t length;
};

/// Operands line up with the result from the last axis. Along any axis before the last two, an operand may have fewer
/// entries than the result, and consecutive results then share each: that covers shared heads and broadcasting alike.
struct Attention final : Operator {
  enum Input : size_t { kQueries, kKeys, kValues };
  static constexpr size_t kMaxMasks = 4;

  struct Mask {
    size_t input;
    MaskRule rule;
  };

  std::string_view name() const override { return "Attention"; }
  bool is_foldable() const override { return options.offset.is_constant(); }
  void evaluate(const Call& call) const override;
  int64_t working_bytes(const Call& call) const override { return 8 * call.input(kValues).shape.end()[-2]; }

  /// For one row of the batch. Throws InputError if its length is not within `keys`.
  KeyBand band(const Call& call, int64_t row, int64_t keys) const;

  /// For queries from `position` on, among so many valid keys.
  KeyBand band_at(int64_t position, int64_t length) const;

  AttentionOptions options;

  /// Which inputs hold the other operands.
  std::vector<Mask> masks;
  std::optional<size_t> offsets;
  std::optional<size_t> lengths;
  std::optional<size_t> sinks;  ///< As [heads, 1, 1].
};

Value* attention(Builder& b, const AttentionOperands& operands, const AttentionOptions& options = {});

/// The same for operands of any rank from 2 on, which the caller knows to give a result of `shape`.
Value* attention_of_shape(Builder& b, const AttentionOperands& operands, const AttentionOptions& options, Shape shape);

/// For operators that build on this one: the conditions on scores of `shape`, and the operator with its inputs.
void require_masks_and_sinks(Builder& b, const AttentionOperands& operands, const Shape& shape);
std::pair<Attention, Values> attention_node(Builder& b, const AttentionOperands& operands,
                                            const AttentionOptions& options);

}  // namespace redpoll
