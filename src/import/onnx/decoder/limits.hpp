// What a finished decoder's graph allows.
#pragma once

#include "import/decoder.hpp"

namespace redpoll::onnx {

/// The closest packing in which each sequence still gets the logits that it gets alone.
DecoderInfo::Batching find_batching(const Graph& graph, const DecoderInputs& inputs);

/// Some graphs were made for one token at a time: they have no causal mask, or it has the wrong shape after a past.
DecoderInfo::Chunking find_chunking(const Graph& graph, const DecoderInputs& inputs);

/// The rows of the shortest table that positions index, or kInt64Max if there is none.
int64_t count_positions(const Graph& graph, const DecoderInputs& inputs);

}  // namespace redpoll::onnx
