#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// start + i * step. Inputs: the scalars start and step.
struct Range final : Operator {
  std::string_view name() const override { return "Range"; }
  void evaluate(const Call& call) const override;
};

/// From `start` up or down to, but without, `limit`. All three are scalars of one type.
Value* range(Builder& b, Value* start, Value* limit, Value* step);

/// 0, 1, ..., count - 1.
Value* iota(Builder& b, const Dim& count, DType dtype = DType::kInt64);

}  // namespace redpoll
