// The angles of the rotary embedding, with the scalings that stretch a model's context.
#pragma once

#include "import/gguf/keys.hpp"
#include "import/gguf/weights.hpp"

namespace redpoll::gguf {

struct Rope {
  /// `trained` is the context that the model was made for, and `context` the one that it is opened with.
  static Rope read(Keys& keys, int64_t head_size, int64_t trained, int64_t context);

  bool operator==(const Rope&) const = default;

  int64_t pairs;
  float base;
  float stretch;  ///< Positions are divided by it.
  bool is_yarn;   ///< Then that holds only for the pairs that turn slowly.
  float magnitude;
  int64_t original_context;
  bool is_long;  ///< Which of LongRoPE's two lists of factors applies.
};

/// [batch, tokens, 1, pairs]
struct Angles {
  Value* cosines;
  Value* sines;
};

/// For `positions` of [batch, tokens].
Angles angles_at(Builder& b, Value* positions, const Rope& rope, Weights& weights);

}  // namespace redpoll::gguf
