// What the decoders of com.microsoft use beside attention: rotary embeddings, and the parts of linear attention.
#include "import/onnx/operators/attention.hpp"
#include "import/onnx/operators/microsoft.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

// For each pair, whether it takes a token's position in time, its row or its column: 0, 1 or 2.
Value* streams_of_pairs(Builder& b, const Operation& n, const Dim& pairs) {
  const std::vector<int64_t> sections = n.integers("mrope_section");
  const int64_t layout = n.integer("mrope_layout", 0);
  validate(sections.size() == 3 && std::ranges::min(sections) >= 0, "mrope_section must hold 3 sizes");
  if (layout != 0 && layout != 1) fail<UnsupportedError>("mrope_layout {}", layout);
  b.require_equal(Dim(sections[0]) + sections[1] + sections[2], pairs, "mrope_section does not add up to {}", {pairs});
  Value* pair = iota(b, pairs);
  if (layout == 0) {
    const auto reaches = [&](int64_t first) {
      return cast(b, binary(b, BinaryKind::kLessEqual, b.from_dim(first), pair), DType::kInt64);
    };
    return add(b, reaches(sections[0]), reaches(checked_add(sections[0], sections[1])));
  }
  // The three take turns, and time takes the turns of one that has had its share.
  Value* turn = binary(b, BinaryKind::kFloorMod, pair, 3.0);
  Value* has_share = binary(b, BinaryKind::kLess, div(b, pair, 3.0), gather(b, b.integers(sections), turn, 0));
  return select(b, has_share, turn, b.from_dim(0));
}

// With sections, this is MRotaryEmbedding. The other operator's `scale` changes nothing in ONNX Runtime.
Values lower_microsoft_rotary(Builder& b, const Operation& n) {
  enum Input : size_t { kX, kPositions, kCosines, kSines };
  const Dim pairs = n.flag("rotary_embedding_dim") ? n.integer("rotary_embedding_dim") / 2 : n[kCosines]->dim(1);
  const bool is_packed = n[kX]->rank() == 3;
  Value* x = n[kX];
  if (is_packed) {
    const bool has_heads = n.flag("num_heads") && n.flag("rotary_embedding_dim");
    x = unflatten_heads(b, x, has_heads ? n.integer("num_heads") : floor_div(x->dim(2), 2 * pairs));
  }
  validate(x->rank() == 4, "the input needs 3 or 4 axes, but has {}", x->rank());
  // ONNX Runtime takes each row of a table to hold one angle for each pair, even if the table is wider.
  const auto table = [&](Value* given) {
    Value* flat = reshape(b, given, {product(given->shape())});
    return reshape(b, slice_axis(b, flat, 0, 0, given->dim(0) * pairs), {given->dim(0), pairs});
  };
  const auto for_all_heads = [&](Value* by_token) { return unsqueeze(b, by_token, {is_packed ? 2 : 1}); };
  RotaryOperands operands{x, table(n[kCosines]), table(n[kSines])};
  Value* positions = n[kPositions];
  if (n.has("mrope_section")) {
    validate(positions->rank() == 3, "the positions need 3 axes, but have {}", positions->rank());
    positions = gather(b, move_axis(b, positions, 0, 2), streams_of_pairs(b, n, pairs), 2);
    for (Value** angles : {&operands.cosines, &operands.sines}) {
      Value* picked = gather_elements(b, *angles, flatten(b, positions, 2), 0);
      *angles = for_all_heads(reshape(b, mul(b, picked, n.real("scale", 1)), positions->shape()));
    }
  } else {
    if (positions->rank() != 2) positions = add(b, reshape(b, positions, {1, 1}), iota(b, x->dim(is_packed ? 1 : 2)));
    operands.positions = for_all_heads(positions);
  }
  return {reshape(b, rotary(b, operands, pairing_of(n, "interleaved"), pairs), n[kX]->shape())};
}

Values lower_microsoft_linear_attention(Builder& b, const Operation& n) {
  refuse_flags(n, {"state_window"});
  return lower_as("LinearAttention", b, n);
}

Values lower_linear_attention_gate(Builder& b, const Operation& n) {
  Value* rates = unary(b, UnaryKind::kSoftplus, add(b, cast(b, n[0], DType::kFloat32), n[1]));
  return {cast(b, mul(b, rates, n[2]), n[0]->dtype()), n.wants(1) ? unary(b, UnaryKind::kSigmoid, n[3]) : nullptr};
}

// With `channels_last`, the signal and its state may have several axes of channels.
Values lower_microsoft_causal_conv(Builder& b, const Operation& n) {
  enum Input : size_t { kX, kState = 3 };
  refuse_flags(n, {"input_channel_offset", "input_channels", "state_length", "state_update_capacity", "state_window"});
  if (n.integer("ndim", 1) != 1) fail<UnsupportedError>("ndim of {}", n.integer("ndim"));
  if (n.integer("state_channels_last", -1) != -1) fail<UnsupportedError>("state_channels_last");
  if (!n.flag("channels_last")) return lower_as("CausalConvWithState", b, n);
  const auto first = [&](Value* x) {
    return x == nullptr ? nullptr : to_channels_first(b, reshape(b, x, {x->dim(0), x->dim(1), n[1]->dim(0)}));
  };
  Values results =
      lower_as("CausalConvWithState", b, n.with_input(kX, first(n[kX])).with_input(kState, first(n.optional(kState))));
  for (Value*& result : results) {
    Shape shape = n[kX]->shape();
    shape[1] = result->dim(2);
    result = reshape(b, to_channels_last(b, result), shape);
  }
  return results;
}

constexpr OperatorEntry kMicrosoftSequenceTable[] = {
    {"com.microsoft.CausalConvWithState", lower_microsoft_causal_conv,
     "activation channels_last dilation input_channel_offset input_channels ndim state_channels_last state_length "
     "state_update_capacity state_window"},
    {"com.microsoft.LinearAttention", lower_microsoft_linear_attention,
     "chunk_size kv_num_heads q_num_heads scale state_window update_rule"},
    {"com.microsoft.LinearAttentionGate", lower_linear_attention_gate},
    {"com.microsoft.MRotaryEmbedding", lower_microsoft_rotary,
     "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim scale"},
    {"com.microsoft.RotaryEmbedding", lower_microsoft_rotary,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
};

}  // namespace

OperatorTable microsoft_sequence_operators() { return kMicrosoftSequenceTable; }

}  // namespace redpoll::onnx
