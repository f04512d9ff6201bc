// The norms of com.microsoft, which take in the sums and look-ups before them.
#include "import/onnx/operators/microsoft.hpp"
#include "import/onnx/operators/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

constexpr float kBertEpsilon = 1e-12F;

template <bool kCentered>
Values lower_skip_norm(Builder& b, const Operation& n) {
  const float epsilon = n.real("epsilon", kBertEpsilon);
  Value* sum = add(b, plus_optional(b, n[0], n.optional(kCentered ? 4 : 3)), n[1]);
  Value* y = layer_norm(b, sum, n[2], kCentered ? n.optional(3) : nullptr, -1, epsilon, kCentered);
  if (!n.wants(1) && !n.wants(2)) return {y, nullptr, nullptr, sum};

  Value* x = cast(b, sum, DType::kFloat32);
  Shape rows = x->shape();
  rows.back() = 1;
  Value* mean = kCentered ? reduce(b, ReduceKind::kMean, x, {-1}) : filled(b, DType::kFloat32, rows, 0);
  Value* variance = reduce(b, ReduceKind::kMean, square(b, sub(b, x, mean)), {-1});
  return {y, mean, unary(b, UnaryKind::kReciprocal, unary(b, UnaryKind::kSqrt, add(b, variance, epsilon))), sum};
}

Values lower_gated_norm(Builder& b, const Operation& n) {
  using enum UnaryKind;
  Value* rows = reshape_inferring(b, n[0], {-1, n[1]->dim(0)});
  Value* y = reshape(b, layer_norm(b, rows, n[1], nullptr, -1, n.real("epsilon", 1e-5F), false), n[0]->shape());
  const auto gate = n.choice<UnaryKind>("activation", {{"silu", kSilu}, {"swish", kSilu}, {"sigmoid", kSigmoid}});
  return {mul(b, y, unary(b, gate, n[2]))};
}

// With SkipGroupNorm's inputs, if the node has them.
Values lower_image_group_norm(Builder& b, const Operation& n) {
  enum Input : size_t { kX, kScale, kBias, kSkip, kSkipBias };
  const bool is_last = n.flag("channels_last", true);
  const auto first = [&](Value* x) { return is_last ? to_channels_first(b, x) : x; };
  const auto restored = [&](Value* x) { return cast(b, is_last ? to_channels_last(b, x) : x, n[kX]->dtype()); };
  validate(n[kX]->rank() == 4, "the input needs 4 axes, but has {}", n[kX]->rank());
  Value* x = first(at_least_float32(b, n[kX]));
  const auto by_channel = [&](size_t input) { return along_axis(b, cast(b, n[input], x->dtype()), 1, 4); };
  if (n.optional(kSkip) != nullptr) {
    Value* skip = cast(b, n[kSkip], x->dtype());
    x = add(b, x, skip->rank() == 2 ? unsqueeze(b, skip, {2, 3}) : first(skip));
  }
  if (n.optional(kSkipBias) != nullptr) x = add(b, x, by_channel(kSkipBias));

  const int64_t groups = n.integer("groups");
  const int64_t activation = n.integer("activation");
  validate(groups >= 1, "there cannot be {} groups", groups);
  if (activation != 0 && activation != 1) fail<UnsupportedError>("activation {}", activation);
  Value* rows = reshape(b, x, {x->dim(0), groups, floor_div(x->dim(1), groups) * x->dim(2) * x->dim(3)});
  Value* y = reshape(b, norm(b, rows, 2, n.real("epsilon", 1e-5F)), x->shape());
  y = add(b, mul(b, y, by_channel(kScale)), by_channel(kBias));
  return {restored(activation == 1 ? unary(b, UnaryKind::kSilu, y) : y), restored(x)};
}

namespace embedding {

enum Input : size_t { kTokens, kSegments, kWords, kPlaces, kSegmentTable, kScale, kBias, kMask, kPositions };

}  // namespace embedding

Values lower_embed_norm(Builder& b, const Operation& n) {
  using namespace embedding;
  Value* positions = n.optional(kPositions) != nullptr ? n[kPositions] : iota(b, n[kTokens]->dim(1));
  Value* sum = add(b, gather(b, n[kWords], n[kTokens], 0), gather(b, n[kPlaces], positions, 0));
  if (n.optional(kSegments) != nullptr) sum = add(b, sum, gather(b, n[kSegmentTable], n[kSegments], 0));
  Value* lengths = filled(b, DType::kInt32, {n[kTokens]->dim(0)}, 0);
  if (n.optional(kMask) != nullptr) {
    Value* ones = cast(b, binary(b, BinaryKind::kEqual, n[kMask], 1.0), DType::kInt32);
    lengths = reduce(b, ReduceKind::kSum, ones, {1}, false);
  }
  return {layer_norm(b, sum, n[kScale], n[kBias], -1, n.real("epsilon", kBertEpsilon)), lengths, sum};
}

// After the mask come the scales of the five stored inputs, and then their zero points.
Values lower_quantized_embed_norm(Builder& b, const Operation& n) {
  using namespace embedding;
  constexpr size_t kStored = kMask - kWords;
  Operation real = n.with_input(kPositions, nullptr);
  for (size_t i = 0; i < kStored; ++i) {
    if (n.optional(kWords + i) == nullptr) continue;
    const Scaling scaling{reshape(b, n[kMask + 1 + i], {}), reshape(b, n[kMask + 1 + kStored + i], {})};
    real = real.with_input(kWords + i, dequantize(b, n[kWords + i], scaling));
  }
  return lower_embed_norm(b, real);
}

constexpr OperatorEntry kMicrosoftNormalizationTable[] = {
    {"com.microsoft.EmbedLayerNormalization", lower_embed_norm, "epsilon mask_index_type"},
    {"com.microsoft.GatedRMSNorm", lower_gated_norm, "activation epsilon"},
    {"com.microsoft.GroupNorm", lower_image_group_norm, "activation channels_last epsilon groups"},
    {"com.microsoft.QEmbedLayerNormalization", lower_quantized_embed_norm, "epsilon mask_index_type"},
    {"com.microsoft.SkipGroupNorm", lower_image_group_norm, "activation channels_last epsilon groups"},
    {"com.microsoft.SkipLayerNormalization", lower_skip_norm<true>, "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", lower_skip_norm<false>, "epsilon"},
};

}  // namespace

OperatorTable microsoft_normalization_operators() { return kMicrosoftNormalizationTable; }

}  // namespace redpoll::onnx
