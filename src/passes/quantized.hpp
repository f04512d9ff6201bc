// What the passes on quantized values match.
#pragma once

#include <optional>

#include "ops/core/quantize.hpp"
#include "passes/pattern.hpp"

namespace redpoll {

inline bool is_byte(const Value* value) { return value->dtype() == DType::kInt8 || value->dtype() == DType::kUInt8; }

/// A value that a Dequantize node makes, which no pass has settled yet.
struct Stored {
  /// Whether one constant, positive scale and one constant zero point serve the whole tensor.
  bool is_uniform() const;

  Value* integers;
  Value* zero;
  Value* scale;  ///< Null if the value is only centered.
};

std::optional<Stored> match_stored(const Value* value);

/// A value for which match_stored succeeds.
Pattern stored_pattern();

/// The Dequantize node that `stored` describes, with a result of `dtype`.
Value* rebuild(Builder& b, const Stored& stored, DType dtype = DType::kFloat32);

/// A constant with an extent of 1 on each axis along which it does not vary.
Value* shrink(Builder& b, Value* constant);

/// The operand as a scalar or a vector, if it varies along no axis of `x` but this one. Otherwise null.
Value* along_only(Builder& b, Value* operand, const Value* x, int axis);

/// op(dequantize(x)) as dequantize(op(x)), where the node only moves or picks elements. Null if it cannot be.
Value* move_before_dequantize(Builder& b, const Node& node);

}  // namespace redpoll
