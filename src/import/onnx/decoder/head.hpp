#pragma once

#include "import/decoder.hpp"
#include "ops/builder/builder.hpp"

namespace redpoll::onnx {

/// Gives the graph its output: `logits` as a float32 matrix. They are of every token, or of the last in each row.
/// Throws UnsupportedError for any other shape.
void add_logits(Builder& b, const DecoderInputs& inputs, Value* logits);

/// Leaves that output with the rows of the wanted tokens. Whatever works on each token alone and serves only the
/// output, which is all that follows the last attention, then computes no others. The graph must be swept.
void keep_wanted_tokens(Builder& b, const DecoderInputs& inputs);

}  // namespace redpoll::onnx
