// A product in which each row has its own choice of weights, as the experts of a mixture do.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Row i of the result is row i of x times the transpose of the matrix that `choices[i]` names.
/// Neighbouring rows that make the same choice share one pass over its weights, so sort the rows first.
struct ExpertMatMul final : Operator {
  enum Input : size_t {
    kX,        ///< float32 of [rows, K]
    kWeights,  ///< float32 of [experts * N, K]: the matrices, one below another.
    kChoices,  ///< Integers of [rows].
  };

  std::string_view name() const override { return "ExpertMatMul"; }
  void evaluate(const Call& call) const override;
};

/// [rows, N]
Value* expert_matmul(Builder& b, Value* x, Value* weights, Value* choices, int64_t experts);

}  // namespace redpoll
