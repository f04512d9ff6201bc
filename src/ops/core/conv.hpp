#pragma once

#include "ops/core/window.hpp"

namespace redpoll {

/// Inputs: [batch, spatial..., channels], weights of [filters, taps..., channels / groups], and optionally a bias
/// of [filters].
struct Conv final : Operator {
  Conv(Window sliding, int64_t group_count) : window(std::move(sliding)), groups(group_count) {}
  std::string_view name() const override { return "Conv"; }
  bool is_foldable() const override { return window.is_foldable(); }
  void evaluate(const Call& call) const override;

  Window window;
  int64_t groups;
};

/// `bias` may be null.
Value* conv(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t groups = 1);

}  // namespace redpoll
