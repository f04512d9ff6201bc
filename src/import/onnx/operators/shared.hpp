// Lowerings that the fused and quantized operators build on.
#pragma once

#include "import/onnx/operation.hpp"

namespace redpoll::onnx {

/// With the node's attributes, on channels-first operands. `bias` and `c` may be null.
Value* convolve(Builder& b, const Operation& n, Value* x, Value* weights, Value* bias);
Value* average_pool(Builder& b, const Operation& n, Value* x);
Value* sum_pool(Builder& b, const Operation& n, Value* x);
Value* gemm(Builder& b, const Operation& n, Value* x, Value* y, Value* c);

/// The standard LSTM, except that the state is rounded to bytes for its product.
Values lstm_of_rounded_state(Builder& b, const Operation& n);

/// A layer norm from `axis` on, computed in at least float32. `bias` may be null.
Value* layer_norm(Builder& b, Value* x, Value* scale, Value* bias, int64_t axis, float epsilon, bool centered = true);

}  // namespace redpoll::onnx
