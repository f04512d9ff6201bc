// What the mixtures of experts share with the other operators whose weights have a scale for each block.
#pragma once

#include "import/onnx/operation.hpp"
#include "ops/core/decompress.hpp"

namespace redpoll::onnx {

/// From bytes of [rows, any]. Zero points are floats, or are packed as the codes are, or are null.
Value* packed_rows(Builder& b, QuantizedRows rows);

/// Whether the file lets the left operand be rounded to int8.
inline bool allows_int8(const Operation& n) {
  constexpr int64_t kInt8Accuracy = 4;
  return n.integer("accuracy_level", 0) == kInt8Accuracy;
}

}  // namespace redpoll::onnx
