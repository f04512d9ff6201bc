#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Inputs: [..., rows, depth], [..., depth, columns], and optionally a bias of [columns]. The leading axes broadcast.
struct MatMul final : Operator {
  std::string_view name() const override { return "MatMul"; }
  void evaluate(const Call& call) const override;
};

/// numpy's matmul, in which a vector is a matrix whose extra axis is then dropped.
Value* matmul(Builder& b, Value* x, Value* y);

/// Swaps the last two axes.
Value* transpose_matrices(Builder& b, Value* x);

}  // namespace redpoll
