// Operators that rescale elements by statistics of their own row.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

struct Softmax final : Operator {
  Softmax(int along, bool log) : axis(along), logarithmic(log) {}
  std::string_view name() const override { return "Softmax"; }
  void evaluate(const Call& call) const override;

  int axis;
  bool logarithmic;
};

/// (x - mean) / sqrt(variance + epsilon) * scale + bias, over all axes from `axis` on.
/// Inputs: x, then optionally a scale, then optionally a bias, each with one element per element of a row.
struct Norm final : Operator {
  Norm(int first_axis, float eps, bool subtracts_mean) : axis(first_axis), epsilon(eps), centered(subtracts_mean) {}
  std::string_view name() const override { return "Norm"; }
  void evaluate(const Call& call) const override;

  int axis;
  float epsilon;
  bool centered;  ///< If not, the mean counts as zero, which makes this the root-mean-square norm.
};

/// The same over each image's pixels and each group of neighbouring channels.
/// Inputs: [batch, spatial..., channels], and a scale and a bias of [channels].
struct GroupNorm final : Operator {
  GroupNorm(int64_t group_count, float eps) : groups(group_count), epsilon(eps) {}
  std::string_view name() const override { return "GroupNorm"; }
  void evaluate(const Call& call) const override;

  int64_t groups;
  float epsilon;
};

Value* softmax(Builder& b, Value* x, int64_t axis, bool logarithmic = false);

/// Without scale and bias. A pass folds in the multiplication and addition that follow.
Value* norm(Builder& b, Value* x, int64_t axis, float epsilon, bool centered = true);

}  // namespace redpoll
