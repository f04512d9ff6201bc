// Attention over whole copies of a language model's caches becomes attention over the caches where they lie.
#include "ops/core/cached_attention.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/update_cache.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {

void attend_to_caches(Graph& graph, const MemoryBudget& memory) {
  using pattern::op;
  static const Pattern queries, new_keys, new_values;
  static const Pattern keys = op<UpdateCache>({new_keys}, [](const UpdateCache& x) { return x.of_keys; });
  static const Pattern values = op<UpdateCache>({new_values}, [](const UpdateCache& x) { return !x.of_keys; });
  static const Pattern whole = op<Attention>({queries, keys, values, pattern::rest()});
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    const Match m = whole.match(node.output());
    if (!m) return nullptr;
    const Attention& base = m.op<Attention>(whole);
    const CacheLayer& layer = m.op<UpdateCache>(keys).layer;
    const Dim longest = m[keys]->dim(2);
    const Shape& asked = m[queries]->shape();
    const Shape& added = m[new_keys]->shape();
    const bool is_of_new_tokens = asked.size() == 4 && asked[0] == added[0] && asked[2] == added[2];
    const bool has_band = base.options.before || base.options.after;
    if (!is_of_new_tokens || node.output()->rank() != 4 || node.output()->dim(1) != asked[1] ||
        layer.offset != m.op<UpdateCache>(values).layer.offset || base.offsets || base.lengths || base.sinks ||
        base.options.result != AttentionOptions::Result::kSums ||
        (has_band && base.options.offset != longest - added[2]))
      return nullptr;
    AttentionOperands operands{m[queries], m[new_keys], m[new_values]};
    for (const auto& [input, rule] : base.masks) operands.masks.push_back({node.inputs[input], rule});
    return reshape(b, cached_attention(b, operands, base.options, layer, longest), node.output()->shape());
  });
}

}  // namespace redpoll
