// The current kind of int8 model is a float model whose tensors carry scales. MNN decides when it loads which operators
// run on integers, and so where the values are rounded. This does the same.
#pragma once

#include "import/mnn/operation.hpp"

namespace redpoll::mnn {

struct Int8Scale {
  float scale;
  int zero;
  int low = INT8_MIN;
  int high = INT8_MAX;
};

/// Nothing if the calibration is absent, or is not for int8.
std::optional<Int8Scale> read_scale(const fb::Calibration* calibration);

Value* to_int8(Builder& b, Value* x, const Int8Scale& scale);
Value* from_int8(Builder& b, Value* x, const Int8Scale& scale);

/// Adds the roundings that the role asks for. A `result` with no scale may get that of the first operand.
Lowering with_scales(Lowering lowering, Int8Role role, const std::vector<std::optional<Int8Scale>>& operands,
                     std::optional<Int8Scale>& result);

}  // namespace redpoll::mnn
