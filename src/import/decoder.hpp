// The form in which every importer gives a language model to LanguageModel.
#pragma once

#include "base/paged_cache.hpp"
#include "ir/graph.hpp"

namespace redpoll {

/// The graph has these four inputs, all of int64. Its first output is the logits of the wanted tokens, as float32 of
/// [wanted, vocabulary], and any others are ignored. It reads and writes the caches through Call::segments.
struct DecoderInputs {
  static DecoderInputs add_to(Graph& graph);

  /// Tokens of the longest sequence, its new ones among them.
  const Dim& longest() const { return mask->dim(1); }

  Value* tokens;     ///< [batch, tokens]
  Value* positions;  ///< The same: where each token is in its own sequence.
  Value* wanted;     ///< [wanted]: tokens, counted through all the rows. There may be none.
  Value* mask;       ///< [batch, longest]: zeros that pad a shorter sequence in front, and then ones.
};

struct DecoderInfo {
  /// How several sequences can share a run.
  enum class Batching {
    kRagged,  ///< They follow one another in a batch of one row. The mask's elements say nothing.
    kPadded,  ///< Each is a row of the batch, so all have the same number of new tokens.
    kNone,
  };

  /// When a sequence may have several new tokens in one run.
  enum class Chunking { kAlways, kIfEmpty, kNever };

  Batching batching = Batching::kRagged;
  CacheLayout cache;
  int64_t vocabulary = 0;
  int64_t context = 0;              ///< What the model was made for, or 0 if the file does not say.
  int64_t max_context = kInt64Max;  ///< Where a table of positions ends.
  Chunking chunking = Chunking::kAlways;
};

/// What LanguageModel asks of an importer.
struct DecoderRequest {
  int64_t context = 0;  ///< 0 for the model's own.
};

}  // namespace redpoll
