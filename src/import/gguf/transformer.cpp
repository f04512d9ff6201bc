#include "import/gguf/transformer.hpp"

#include "ops/composite/experts.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/cached_attention.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/expert_matmul.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"

namespace redpoll::gguf {
namespace {

// Activations are matrices, with a row for each token of the batch. A `name` is that of a tensor in the current layer,
// without ".weight".
class Transformer {
 public:
  Transformer(ImportedModel& model, const Description& description, Weights& weights, const MemoryBudget& memory)
      : model_(model), d_(description), weights_(weights), b_(*model.graph, memory) {
    const Extents& table = weights.shape_of(weight(kEmbeddingName));
    vocabulary_ = table.size() == 2 ? table[0] : 0;
    validate(vocabulary_ > 0 && vocabulary_ <= INT32_MAX, "the embeddings cannot have the shape {}", to_string(table));
  }

  void build_decoder() {
    inputs_ = DecoderInputs::add_to(b_.graph());
    b_.graph().add_output(logits(inputs_->tokens, inputs_->positions));
    model_.decoder = DecoderInfo{.cache = cache_, .vocabulary = vocabulary_, .context = d_.context};
  }

  void build_stateless(const std::vector<std::string>& outputs) {
    DimTable& dims = *b_.graph().dims();
    const Dim batch = dims.symbol("batch", 1);
    const Dim length = dims.symbol("tokens", 1);
    Value* tokens = b_.graph().add_input(Type::tensor(DType::kInt64, Shape{batch, length}));
    model_.input_names = {kInputName};
    attribute("Rotary", "positions");
    Value* all = logits(tokens, unsqueeze(b_, iota(b_, length), {0}));
    results_[kOutputName] = all;
    for (const std::string& name : outputs.empty() ? std::vector<std::string>{kOutputName} : outputs) {
      if (!results_.contains(name)) fail<InputError>("the model has no tensor named '{}'", printable(name));
      b_.graph().add_output(reshape(b_, results_[name], {batch, length, results_[name]->dim(1)}));
      model_.output_hints.push_back({name});
    }
  }

 private:
  std::string weight(std::string_view name) const { return text("{}{}.weight", layer_, name); }

  // Names the nodes that follow, for messages and profiles.
  void attribute(const char* op, std::string_view name) {
    b_.set_origin(std::make_shared<Origin>(Origin{op, text("{}{}", layer_, name)}));
  }

  void begin(const char* op, std::string_view name) {
    attribute(op, name);
    ++model_.operator_counts[op];
  }

  Value* normalized(Value* x, std::string_view name) {
    begin("RMSNorm", name);
    return mul(b_, norm(b_, x, -1, d_.epsilon, false), weights_.vector(b_, weight(name), x->dim(-1).constant()));
  }

  Value* projected(Value* x, std::string_view name, int64_t columns) {
    begin("MatMul", name);
    const bool is_tied = name == "output" && !weights_.has(weight(name));
    Value* w = weights_.matrix(b_, weight(is_tied ? kEmbeddingName : name), {columns, x->dim(1).constant()});
    Value* y = matmul(b_, round_for(b_, x, w), transpose_matrices(b_, w));
    const std::string bias = text("{}{}.bias", layer_, name);
    return weights_.has(bias) ? add(b_, y, weights_.vector(b_, bias, columns)) : y;
  }

  // Queries, keys and values, as [batch, tokens, heads, size].
  Values project_heads(Value* x) {
    const auto heads = [&](std::string_view name, int64_t count) {
      Value* y = projected(x, name, checked_mul(count, d_.head_size));
      return reshape(b_, y, {shape_[0], shape_[1], count, d_.head_size});
    };
    const int64_t shared = d_.shared_heads;
    if (weights_.has(weight("attn_qkv")))
      return split(b_, heads("attn_qkv", d_.heads + 2 * shared), 2, {d_.heads, shared, shared});
    return {heads("attn_q", d_.heads), heads("attn_k", shared), heads("attn_v", shared)};
  }

  Value* attend(Value* x, const Angles& angles, bool is_local) {
    const Values heads = project_heads(x);
    const auto turned = [&](Value* y, std::string_view name) {
      if (d_.normalizes_heads) y = normalized(y, text("{}_norm", name));
      begin("Rotary", text("{}_rope", name));
      return swap_heads(b_, rotary(b_, {y, angles.cosines, angles.sines}, d_.pairing, d_.rope.pairs));
    };
    const AttentionOperands operands{turned(heads[0], "attn_q"), turned(heads[1], "attn_k"), swap_heads(b_, heads[2])};
    begin("Attention", "attn");
    AttentionOptions options{.scale = d_.attention_scale, .cap = d_.attention_cap, .after = 0};
    if (is_local) options.before = d_.window - 1;
    const CacheLayer layer{DType::kFloat16, d_.shared_heads, d_.head_size, d_.head_size};
    Value* y = inputs_ ? cached_attention(b_, operands, options, cache_.add(layer), inputs_->longest())
                       : attention(b_, operands, options);
    return reshape(b_, swap_heads(b_, y), {x->dim(0), d_.heads * d_.head_size});
  }

  Value* gated(Value* gate, Value* up) { return mul(b_, unary(b_, d_.activation, gate), up); }

  Value* feed_forward(Value* x) {
    const Values halves = weights_.has(weight("ffn_gate"))
                              ? Values{projected(x, "ffn_gate", d_.hidden), projected(x, "ffn_up", d_.hidden)}
                              : split_evenly(b_, projected(x, "ffn_up", 2 * d_.hidden), 1, 2);
    return projected(gated(halves[0], halves[1]), "ffn_down", d_.width);
  }

  Value* mixture(Value* x) {
    Value* scores = projected(x, "ffn_gate_inp", d_.experts);
    begin("Route", "ffn_route");
    const Values best = top_k(b_, scores, 1, d_.experts_used);
    const Routes routes = route_to_experts(b_, x, best[1]);

    const auto expert = [&](Value* y, std::string_view name, int64_t columns) {
      begin("ExpertMatMul", name);
      Value* w = weights_.matrix(b_, weight(name), {d_.experts, columns, y->dim(1).constant()});
      return expert_matmul(b_, round_for(b_, y, w), w, routes.experts, d_.experts);
    };
    Value* gate = expert(routes.rows, "ffn_gate_exps", d_.hidden);
    Value* y = expert(gated(gate, expert(routes.rows, "ffn_up_exps", d_.hidden)), "ffn_down_exps", d_.width);

    attribute("Route", "ffn_route");
    return mix_experts(b_, routes, y, softmax(b_, best[0], 1));
  }

  Value* block(Value* x, const Angles& angles, bool is_local, bool is_last) {
    const auto add_result = [&](Value* y, std::string_view norm_name) {
      x = add(b_, d_.normalizes_results ? normalized(y, norm_name) : y, x);
    };
    Value* y = attend(normalized(x, "attn_norm"), angles, is_local);
    if (is_last && inputs_) {  // From here on, no token depends on another.
      x = gather(b_, x, inputs_->wanted, 0);
      y = gather(b_, y, inputs_->wanted, 0);
    }
    add_result(projected(y, "attn_output", d_.width), "post_attention_norm");
    y = normalized(x, "ffn_norm");
    add_result(d_.experts > 0 ? mixture(y) : feed_forward(y), "post_ffw_norm");
    return x;
  }

  Value* logits(Value* tokens, Value* positions) {
    shape_ = tokens->shape();
    attribute("Rotary", "positions");
    const Angles global = angles_at(b_, positions, d_.rope, weights_);
    const bool are_alike = d_.is_local.empty() || d_.local_rope == d_.rope;
    const Angles local = are_alike ? global : angles_at(b_, positions, d_.local_rope, weights_);

    begin("Embedding", kEmbeddingName);
    Value* table = weights_.matrix(b_, weight(kEmbeddingName), {vocabulary_, d_.width});
    Value* x = gather(b_, table, reshape(b_, tokens, {shape_[0] * shape_[1]}), 0);
    if (d_.embedding_scale != 1) x = mul(b_, x, d_.embedding_scale);
    results_[kEmbeddingName] = x;
    for (int64_t i = 0; i < d_.layers; ++i) {
      layer_ = text("blk.{}.", i);
      const bool is_local = !d_.is_local.empty() && d_.is_local[i];
      results_[text("blk.{}", i)] = x = block(x, is_local ? local : global, is_local, i + 1 == d_.layers);
    }
    layer_.clear();
    x = projected(normalized(x, "output_norm"), "output", vocabulary_);
    return d_.logit_cap > 0 ? unary(b_, {UnaryKind::kScaledTanh, d_.logit_cap, 1 / d_.logit_cap}, x) : x;
  }

  ImportedModel& model_;
  const Description& d_;
  Weights& weights_;
  Builder b_;
  std::string layer_;  // What the names of its tensors start with.
  int64_t vocabulary_;
  Shape shape_;  // [batch, tokens]
  std::optional<DecoderInputs> inputs_;
  CacheLayout cache_;
  std::map<std::string, Value*> results_;
};

}  // namespace

void build_transformer(ImportedModel& model, const Description& description, Weights& weights,
                       const ModelSource& source) {
  Transformer transformer(model, description, weights, source.memory);
  if (source.decoder) return transformer.build_decoder();
  transformer.build_stateless(source.outputs);
}

}  // namespace redpoll::gguf
