// The mixtures of experts of com.microsoft: MoE, and QMoE with its weights in integers.
#include "ops/composite/experts.hpp"

#include <cmath>

#include "import/onnx/operators/block_quantized.hpp"
#include "import/onnx/operators/microsoft.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/expert_matmul.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"

namespace redpoll::onnx {
namespace {

struct ExpertLayer {
  Value* weights = nullptr;  // [experts * outputs, inputs]
  Value* bias = nullptr;     // [experts, outputs]
};

// The first layer, the second, and the one that may stand beside the first.
using ExpertLayers = std::array<ExpertLayer, 3>;

Value* swiglu_of_experts(Builder& b, const Operation& n, Value* gate, Value* linear) {
  const int64_t fusion = n.integer("swiglu_fusion", 0);
  validate(fusion >= 0 && fusion <= 2, "swiglu_fusion cannot be {}", fusion);
  if (linear == nullptr) {
    const int axis = fusion == 2 ? 1 : 2;  // The gates come first, or alternate with the linear terms.
    Shape shape{gate->dim(0), floor_div(gate->dim(1), 2)};
    shape.insert(shape.begin() + axis, 2);
    Value* both = reshape(b, gate, shape);
    gate = pick(b, both, axis, 0);
    linear = pick(b, both, axis, 1);
  }
  if (const float limit = n.real("swiglu_limit", INFINITY); limit != INFINITY) {
    gate = unary(b, {UnaryKind::kClamp, -INFINITY, limit}, gate);
    linear = unary(b, {UnaryKind::kClamp, -limit, limit}, linear);
  }
  Value* opened = mul(b, gate, unary(b, UnaryKind::kSigmoid, mul(b, gate, n.real("activation_alpha", 1))));
  return mul(b, opened, add(b, linear, n.real("activation_beta", 0)));
}

Value* activate_experts(Builder& b, const Operation& n, Value* x, Value* linear) {
  using enum UnaryKind;
  const auto function = n.choice<std::optional<UnaryFunction>>("activation_type", {{"relu", {{kClamp, 0, INFINITY}}},
                                                                                   {"gelu", {{kGeluTanh}}},
                                                                                   {"silu", {{kSilu}}},
                                                                                   {"identity", {{kAffine, 1, 0}}},
                                                                                   {"swiglu", std::nullopt}});
  if (!function) return swiglu_of_experts(b, n, x, linear);
  Value* y = unary(b, *function, x);
  return linear != nullptr ? mul(b, y, linear) : y;
}

Extents extents_of_experts(const Value* weights) {
  validate(weights->rank() == 3, "the experts' weights need 3 axes, but have {}", weights->rank());
  return demand_extents(weights);
}

Value* scores_of_experts(Builder& b, const Operation& n, size_t input) {
  const Dim tokens = flatten(b, n[0], n[0]->axis(-1))->dim(0);
  return reshape(b, cast(b, n[input], DType::kFloat32), {tokens, extents_of_experts(n[2])[0]});
}

// [tokens, k]. Among equal scores, ONNX Runtime takes the last.
Value* choose_experts(Builder& b, const Operation& n, Value* scores) {
  const int64_t count = n.integer("k", 1);
  validate(count >= 1, "k cannot be {}", count);
  return sub(b, b.from_dim(scores->dim(1) - 1), top_k(b, flip(b, scores, 1), 1, count)[1]);
}

Value* normalized_shares(Builder& b, const Operation& n, Value* shares) {
  return n.flag("normalize_routing_weights") ? div(b, shares, reduce(b, ReduceKind::kSum, shares, {1})) : shares;
}

Value* run_experts(Builder& b, const Operation& n, const ExpertLayers& layers, Value* choices, Value* shares) {
  refuse_flags(n, {"swiglu_limit_after_activation", "use_sparse_mixer"});
  const Routes routes = route_to_experts(b, flatten(b, cast(b, n[0], DType::kFloat32), n[0]->axis(-1)), choices);
  const auto project = [&](const ExpertLayer& layer, Value* x) {
    if (allows_int8(n) && n.flag("block_size")) x = round_for(b, x, layer.weights);
    const int64_t experts = extents_of_experts(n[2])[0];
    Value* y = expert_matmul(b, x, layer.weights, routes.experts, experts);
    if (layer.bias == nullptr) return y;
    Value* bias = reshape(b, cast(b, layer.bias, DType::kFloat32), {experts, y->dim(1)});
    return add(b, y, gather(b, bias, routes.experts, 0));
  };
  Value* linear = layers[2].weights != nullptr ? project(layers[2], routes.rows) : nullptr;
  Value* y = project(layers[1], activate_experts(b, n, project(layers[0], routes.rows), linear));
  return cast(b, reshape(b, mix_experts(b, routes, y, shares), n[0]->shape()), n[0]->dtype());
}

// The backend multiplies by constant floats where they lie, if they are described as blocks of one weight.
Value* float_experts(Builder& b, Value* weights) {
  const Extents shape = extents_of_experts(weights);
  const bool is_half = weights->dtype() == DType::kFloat16;
  if (!weights->constant || (!is_half && weights->dtype() != DType::kFloat32))
    return flatten(b, cast(b, weights, DType::kFloat32), 2);
  const BlockType& type = *find_block_type(is_half ? "F16" : "F32");
  const Tensor bytes(DType::kUInt8, {checked_mul(shape[0], shape[1]), checked_mul(shape[2], type.bytes)},
                     weights->constant->data(), weights->constant->owner());
  return decompress(b, b.constant(bytes), type);
}

Values lower_experts(Builder& b, const Operation& n) {
  constexpr size_t kFirstLayer = 2;  // Each has its weights and its bias.
  refuse_inputs_from(n, kFirstLayer + 2 * ExpertLayers().size());
  ExpertLayers layers;
  for (size_t i = 0; i < layers.size(); ++i) {
    const size_t input = kFirstLayer + 2 * i;
    if (i < 2 || n.optional(input) != nullptr) layers[i] = {float_experts(b, n[input]), n.optional(input + 1)};
  }
  Value* scores = scores_of_experts(b, n, 1);
  Value* choices = choose_experts(b, n, scores);
  Value* shares = normalized_shares(b, n, gather_elements(b, softmax(b, scores, 1), choices, 1));
  return {run_experts(b, n, layers, choices, shares)};
}

// Without a block size, each row has one scale, and the zero points of an expert's rows are packed together.
Value* integer_experts(Builder& b, const Operation& n, size_t input, int64_t bits, Value* zero_points) {
  if (bits != 2 && bits != 4 && bits != 8) fail<UnsupportedError>("weights of {} bits", bits);
  const Extents shape = extents_of_experts(n[input]);
  const int64_t length = checked_mul(shape[2], 8 / bits);
  const int64_t block = n.integer("block_size", 0) > 0 ? n.integer("block_size") : length;
  if (zero_points != nullptr && zero_points->rank() == 2) zero_points = unpack_codes(b, zero_points, bits, shape[1]);
  return packed_rows(b, {flatten(b, n[input], 2), bits, length, block, n[input + 1], zero_points});
}

Values lower_quantized_experts(Builder& b, const Operation& n) {
  constexpr size_t kFirstLayer = 2;  // Each has its weights, its scales and its bias.
  constexpr size_t kFirstZeroPoints = 11;
  constexpr size_t kShares = 14;
  n.choice<bool>("quant_type", {{"int", true}});
  refuse_inputs_from(n, kShares + 1);
  if (n.integer("weights_prepacked", -1) > 0) fail<UnsupportedError>("weights that are packed for CUDA");
  ExpertLayers layers;
  for (size_t i = 0; i < layers.size(); ++i) {
    const size_t input = kFirstLayer + 3 * i;
    if (i == 2 && n.optional(input) == nullptr) continue;
    const int64_t bits = n.integer(text("fc{}_expert_weight_bits", i + 1), n.integer("expert_weight_bits", 4));
    layers[i] = {integer_experts(b, n, input, bits, n.optional(kFirstZeroPoints + i)), n.optional(input + 2)};
  }
  Value* scores = scores_of_experts(b, n, 1);
  Value* choices = choose_experts(b, n, scores);
  Value* shares = n.optional(kShares) != nullptr
                      ? normalized_shares(b, n, gather_elements(b, scores_of_experts(b, n, kShares), choices, 1))
                      : softmax(b, gather_elements(b, scores, choices, 1), 1);
  return {run_experts(b, n, layers, choices, shares)};
}

constexpr OperatorEntry kExpertTable[] = {
    {"com.microsoft.MoE", lower_experts,
     "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion swiglu_limit "
     "swiglu_limit_after_activation use_sparse_mixer"},
    {"com.microsoft.QMoE", lower_quantized_experts,
     "accuracy_level activation_alpha activation_beta activation_type block_size expert_weight_bits "
     "fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits k normalize_routing_weights quant_type "
     "swiglu_fusion swiglu_limit swiglu_limit_after_activation use_sparse_mixer weights_prepacked"},
};

}  // namespace

OperatorTable expert_operators() { return kExpertTable; }

}  // namespace redpoll::onnx
