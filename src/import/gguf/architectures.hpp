// A GGUF file holds no graph. It names an architecture, which is a set of choices for one decoder.
#pragma once

#include "import/gguf/rope.hpp"
#include "ops/core/functions.hpp"
#include "ops/core/rotary.hpp"

namespace redpoll::gguf {

/// What the tensors tell is not here: biases, a head of its own or a tied one, and whether projections are fused.
struct Description {
  int64_t layers;
  int64_t width;
  int64_t heads;
  int64_t shared_heads;  ///< Of keys and values.
  int64_t head_size;
  int64_t hidden;  ///< The width inside the feed-forward network, or inside each expert.
  int64_t context;
  float epsilon;
  Rope rope;

  Pairing pairing = Pairing::kHalves;
  UnaryKind activation = UnaryKind::kSilu;
  bool normalizes_heads = false;    ///< Queries and keys, before they are rotated.
  bool normalizes_results = false;  ///< Of attention and of the feed-forward network, before they join the residual.
  float embedding_scale = 1;
  std::optional<float> attention_scale;
  float attention_cap = 0;
  float logit_cap = 0;

  int64_t experts = 0;
  int64_t experts_used = 0;

  std::vector<bool> is_local;  ///< By layer: whether it has the sliding window. Empty if none has.
  int64_t window = 0;          ///< With the query's own token.
  Rope local_rope;
};

bool is_known_architecture(std::string_view name);

/// Of a known architecture. `context` is 0 for the model's own.
Description describe(std::string_view name, Keys& keys, int64_t context);

}  // namespace redpoll::gguf
