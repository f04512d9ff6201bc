// Functions of 8-bit integers that go through a table, and so give the same bits on every processor.
#pragma once

#include "ops/core/elementwise.hpp"

namespace redpoll {

/// Each byte of the input picks a byte of the result.
struct LookUp final : Elementwise {
  std::string_view name() const override { return "LookUp"; }
  void evaluate(const Call& call) const override;

  std::array<std::uint8_t, 256> table{};
};

/// Every value of an 8-bit type, in the order of its bytes.
Value* all_bytes(Builder& b, DType dtype);

/// `table` holds 256 results of an 8-bit type, in that order.
Value* look_up(Builder& b, Value* x, const Tensor& table);

/// The float32 softmax of x * scale along the last axis, for 8-bit x and a positive scale.
Value* softmax_of_bytes(Builder& b, Value* x, double scale);

}  // namespace redpoll
