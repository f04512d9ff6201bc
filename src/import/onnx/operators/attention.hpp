// What the files of attention operators share.
#pragma once

#include "import/onnx/operation.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/rotary.hpp"

namespace redpoll::onnx {

/// A scale of 0 stands for the usual one, as an absent one does.
inline std::optional<float> given_scale(const Operation& n) {
  return n.real("scale", 0) != 0 ? std::optional(n.real("scale", 0)) : std::nullopt;
}

inline Pairing pairing_of(const Operation& n, std::string_view interleaved) {
  return n.flag(interleaved) ? Pairing::kNeighbours : Pairing::kHalves;
}

namespace group_query {

enum Input : size_t {
  kQueries,  // With the keys and the values after them, if those are absent.
  kKeys,
  kValues,
  kPastKeys,
  kPastValues,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

/// The node's attention, with the keys and values of the new tokens alone, for a cache that is kept elsewhere. Its past
/// and its lengths are not read: the tokens are at `positions`, and no sequence is longer than `longest`.
std::pair<AttentionOperands, AttentionOptions> of_new_tokens(Builder& b, const Operation& n, Value* positions,
                                                             const Dim& longest);

}  // namespace group_query

Values lower_group_query(Builder& b, const Operation& n);

}  // namespace redpoll::onnx
