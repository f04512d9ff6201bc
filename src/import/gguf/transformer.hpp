// The decoder that all architectures share.
#pragma once

#include "import/gguf/architectures.hpp"

namespace redpoll::gguf {

inline constexpr const char* kInputName = "input_ids";
inline constexpr const char* kOutputName = "logits";
inline constexpr const char* kEmbeddingName = "token_embd";

/// Fills in the graph, its names and its counts: as a decoder with caches if the source asks for one, and else from
/// [batch, tokens] to the logits of every token. That form can also give the embeddings, and each layer as "blk.0".
void build_transformer(ImportedModel& model, const Description& description, Weights& weights,
                       const ModelSource& source);

}  // namespace redpoll::gguf
