// Where the tokens of one step of a decoder lie, from the last valid position in each row of the batch.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

struct DecoderStep {
  bool operator==(const DecoderStep&) const = default;

  Dim queries;
  Dim new_keys;  ///< As many as the queries, or none.
  Dim is_first;  ///< A first prompt starts at 0, and may be padded at its end. Later tokens end at the last position.
};

/// All are int64.
struct TokenPositions {
  Value* lengths;      ///< [batch]: how many keys are valid after the step.
  Value* first_key;    ///< [batch]: where the new keys go.
  Value* first_query;  ///< [batch]
  Value* of_queries;   ///< [batch, queries]
};

/// `last` holds an integer for each row. One that leaves no place for the new keys is an InputError. The layers of a
/// model all ask the same, and get the results of one node.
TokenPositions token_positions(Builder& b, Value* last, const DecoderStep& step);

}  // namespace redpoll
