// What the methods of attention share.
#pragma once

#include <array>

#include "backends/cpu/attention/strided.hpp"
#include "backends/cpu/context.hpp"
#include "ops/core/attention.hpp"

namespace redpoll::cpu {

/// One attention node at one set of shapes. A head is given by its coordinates on all axes but the last two.
class AttentionProblem {
 public:
  using Masks = std::array<ScoreMask, Attention::kMaxMasks>;

  AttentionProblem(const Attention& op, std::span<const StridedView> views, const Permutation& order, const Call& call);

  const AttentionOptions& options() const { return op_.options; }
  const StridedOperand& operand(Attention::Input input) const { return operands_[input]; }
  const StridedOperand& result() const { return result_; }

  const Extents& heads() const { return heads_; }
  int64_t queries() const { return result_.rows(); }
  int64_t keys() const { return operands_[Attention::kValues].rows(); }
  int64_t key_size() const { return operands_[Attention::kQueries].shape.back(); }
  int64_t value_size() const { return operands_[Attention::kValues].shape.back(); }
  double operations() const;

  /// Each run starts by noting, in so many floats of its scratch memory, which keys each row of the batch sees.
  int64_t band_floats() const;
  std::span<const KeyBand> find_bands(std::byte* scratch) const;
  static const KeyBand& band_of(std::span<const KeyBand> bands, const Extents& head) {
    return bands[bands.size() > 1 ? head[0] : 0];
  }

  const float* query(const Extents& head, int64_t row) const;

  /// The right operands of the two products, for `count` keys from `first` on.
  Matrix key_matrix(const Extents& head, int64_t first, int64_t count) const;
  Matrix value_matrix(const Extents& head, int64_t first, int64_t count) const;

  /// Completes `block`, whose first score is that of this query and this key. It then refers to `masks`.
  void describe(Scores& block, const Extents& head, const KeyBand& band, int64_t query, int64_t key,
                Masks& masks) const;

  /// What turns the weights of a whole row, or sums under them, into results. 0 if the row's result is zero.
  float share(const Extents& head, RowWeights weights) const {
    const float total = weights.total + (op_.sinks ? weight_of_sink(head, weights.highest) : 0);
    return total > 0 ? 1 / total : undefined_share(total);
  }

 private:
  int64_t band_count() const { return op_.offsets || op_.lengths ? heads_[0] : 1; }
  int64_t start(size_t input, const Extents& head) const;
  float weight_of_sink(const Extents& head, float highest) const;
  float undefined_share(float total) const;

  const Attention& op_;
  const Call& call_;
  std::vector<StridedOperand> operands_;
  StridedOperand result_;
  Extents heads_;
  float scale_;
};

/// The task of a Method, which is a function of its scratch memory.
template <class Method>
Task attention_task(AttentionProblem problem, const Context& context, std::string_view name) {
  const double operations = problem.operations();
  Method method(std::move(problem), context);
  const int64_t bytes = method.scratch_bytes();
  return {std::move(method), bytes, name, operations};
}

/// For prompts, and whatever the other method does not cover.
Task prepare_blocked_attention(AttentionProblem problem, const Context& context);

/// For a few queries.
bool suits_decoding(const AttentionProblem& problem);
Task prepare_decoding(AttentionProblem problem, const Context& context);

}  // namespace redpoll::cpu
