#pragma once

#include "ops/core/window.hpp"

namespace redpoll {

enum class PoolKind {
  kMax,     ///< NaN wins.
  kArgMax,  ///< The int64 number, within its image, of the first pixel that holds the maximum.
  kSum,
  kMean,             ///< Over the taps inside the image.
  kMeanWithPadding,  ///< Padding counts as zeros, but an overhang beyond it does not.
};

/// Input: [batch, spatial..., channels].
struct Pool final : Operator {
  Pool(PoolKind how, Window sliding) : kind(how), window(std::move(sliding)) {}
  std::string_view name() const override { return "Pool"; }
  bool is_foldable() const override { return window.is_foldable(); }
  void evaluate(const Call& call) const override;

  PoolKind kind;
  Window window;
};

Value* pool(Builder& b, PoolKind kind, Value* x, const Window& window, bool round_up = false);

}  // namespace redpoll
