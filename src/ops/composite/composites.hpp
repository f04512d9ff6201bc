// Operators of several formats that are a few calls to the core ones.
#pragma once

#include <string_view>

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Moves blocks of channels into square patches of pixels, or back. Images are channels-last, with the channels of
/// the deep form in the order (row, column, channel), or with `channel_first` in the order (channel, row, column).
Value* depth_to_space(Builder& b, Value* x, int64_t block, bool channel_first = false);
Value* space_to_depth(Builder& b, Value* x, int64_t block, bool channel_first = false);

/// `on` where the position along a new axis equals the index, and `off` elsewhere.
Value* one_hot(Builder& b, Value* indices, const Dim& depth, int64_t axis, Value* on, Value* off);

Value* flip(Builder& b, Value* x, int64_t axis);

/// Reverses the first lengths[i] steps of each row i of the batch.
Value* reverse_sequences(Builder& b, Value* x, Value* lengths, int64_t time_axis, int64_t batch_axis);

/// x / (bias + alpha * sum) ^ beta, where the sum is of the squares of the neighbours along the last axis.
Value* local_response_norm(Builder& b, Value* x, int64_t before, int64_t after, float bias, float alpha, float beta);

/// numpy's einsum.
Value* einsum(Builder& b, std::string_view equation, const Values& operands);

}  // namespace redpoll
