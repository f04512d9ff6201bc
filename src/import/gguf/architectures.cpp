#include "import/gguf/architectures.hpp"

#include <cmath>

#include "base/allowance.hpp"

namespace redpoll::gguf {
namespace {

float inverse_root(int64_t size) { return 1 / std::sqrt(static_cast<float>(size)); }

Description read_common(Keys& keys, int64_t context) {
  Description d{.layers = keys.size("block_count"),
                .width = keys.size("embedding_length"),
                .heads = keys.size("attention.head_count"),
                .context = keys.size("context_length"),
                .epsilon = keys.real("attention.layer_norm_rms_epsilon")};
  d.shared_heads = keys.size("attention.head_count_kv", d.heads);
  validate(d.heads % d.shared_heads == 0, "{} heads cannot share {} heads of keys", d.heads, d.shared_heads);
  d.head_size = keys.size("attention.key_length", d.width / d.heads);
  d.hidden = keys.count("feed_forward_length", 0);
  d.rope = Rope::read(keys, d.head_size, d.context, context > 0 ? context : d.context);

  if (keys.count("attention.value_length", d.head_size) != d.head_size) keys.refuse("keys and values of two sizes");
  keys.allow("attention.causal", 1);
  for (const char* key : {"expert_count", "expert_used_count", "expert_shared_count", "attn_logit_softcapping",
                          "final_logit_softcapping", "nextn_predict_layers"})
    keys.allow(key, 0);
  // These have no bearing on the logits. Nor has a window, to llama.cpp, except where a description reads it.
  for (const char* key : {"vocab_size", "pooling_type", "attention.layer_norm_epsilon", "attention.sliding_window"})
    keys.find(key);
  return d;
}

void read_experts(Description& d, Keys& keys) {
  d.experts = keys.size("expert_count");
  d.experts_used = keys.size("expert_used_count");
  validate(d.experts_used <= d.experts, "a token cannot use {} of {} experts", d.experts_used, d.experts);
  // One group, and weights that come from a softmax and add up to 1.
  for (const char* key : {"expert_group_count", "expert_group_used_count", "expert_gating_func", "expert_weights_norm",
                          "expert_weights_scale"})
    keys.allow(key, 1);
}

// The pattern is a flag for each layer, or a period whose last layer sees all tokens.
void read_window(Description& d, Keys& keys, int64_t window, int64_t period) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  d.window = keys.count("attention.sliding_window", window);
  d.local_rope.base = keys.real("rope.freq_base_swa", d.local_rope.base);
  validate(d.local_rope.base > 1, "the base of the rotary embedding cannot be {}", d.local_rope.base);
  const Field* flags = keys.find(kPattern);
  if (d.window == 0) return;
  count_structure<Node>(d.layers);
  if (flags != nullptr && flags->is_array) {
    validate(flags->count == d.layers, "{} flags for sliding windows do not fit {} layers", flags->count, d.layers);
    return flags->for_each([&](const Element& flag) {
      d.is_local.push_back(std::holds_alternative<bool>(flag) ? std::get<bool>(flag) : size_from(kPattern, flag) != 0);
    });
  }
  period = keys.count(kPattern, period);
  for (int64_t layer = 1; layer <= d.layers; ++layer) d.is_local.push_back(period == 0 || layer % period != 0);
}

// No key holds the scale of the scores. By the format's convention, it follows from the number of layers.
void describe_gemma(Description& d, int64_t layers_that_scale_by_width) {
  d.activation = UnaryKind::kGeluTanh;
  d.normalizes_results = true;
  d.embedding_scale = std::sqrt(static_cast<float>(d.width));
  if (d.layers == layers_that_scale_by_width) d.attention_scale = inverse_root(d.width / d.heads);
  d.local_rope = d.rope;
}

void describe_llama(Description& d, Keys& keys) {
  d.pairing = Pairing::kNeighbours;
  if (keys.count("expert_count", 0) > 0) read_experts(d, keys);
}

void describe_plain(Description& /*d*/, Keys& /*keys*/) {}

void describe_qwen3(Description& d, Keys& /*keys*/) { d.normalizes_heads = true; }

void describe_qwen3moe(Description& d, Keys& keys) {
  d.normalizes_heads = true;
  read_experts(d, keys);
  d.hidden = keys.size("expert_feed_forward_length", d.hidden / d.experts_used);
  keys.find("expert_shared_feed_forward_length");  // A shared expert would be refused by its tensors.
}

void describe_gemma2(Description& d, Keys& keys) {
  describe_gemma(d, 46);
  d.attention_cap = keys.real("attn_logit_softcapping", 50);
  d.logit_cap = keys.real("final_logit_softcapping", 30);
  read_window(d, keys, 4096, 2);
}

void describe_gemma3(Description& d, Keys& keys) {
  describe_gemma(d, 62);
  d.normalizes_heads = true;
  d.logit_cap = keys.real("final_logit_softcapping", 0);
  d.local_rope.base = 10000;
  d.local_rope.stretch = 1;
  read_window(d, keys, 0, 6);
}

struct Architecture {
  std::string_view name;
  void (*describe)(Description&, Keys&);
};

constexpr std::array kArchitectures{Architecture{"gemma2", describe_gemma2},    Architecture{"gemma3", describe_gemma3},
                                    Architecture{"llama", describe_llama},      Architecture{"phi3", describe_plain},
                                    Architecture{"qwen2", describe_plain},      Architecture{"qwen3", describe_qwen3},
                                    Architecture{"qwen3moe", describe_qwen3moe}};

}  // namespace

bool is_known_architecture(std::string_view name) {
  return std::ranges::count(kArchitectures, name, &Architecture::name) > 0;
}

Description describe(std::string_view name, Keys& keys, int64_t context) {
  Description d = read_common(keys, context);
  std::ranges::find(kArchitectures, name, &Architecture::name)->describe(d, keys);
  validate(d.hidden > 0, "the key '{}.feed_forward_length' is missing or 0", name);
  keys.refuse_unread();
  return d;
}

}  // namespace redpoll::gguf
