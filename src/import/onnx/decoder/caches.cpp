#include "import/onnx/decoder/caches.hpp"

#include "import/onnx/operators/attention.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/cached_attention.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/update_cache.hpp"

namespace redpoll::onnx {
namespace {

constexpr int kHeadsAxis = 1;
constexpr int kTokensAxis = 2;
constexpr int kSizeAxis = 3;

// A file may have its inputs and outputs in one float type, and compute in another.
const Value* before_casts(const Value* x) {
  while (x != nullptr && x->made_by<Cast>() != nullptr && is_float(x->dtype())) x = x->producer->inputs[0];
  return x;
}

[[noreturn]] void refuse_past(const TensorInfo& past, std::string_view reason) {
  fail<UnsupportedError>("the input '{}' is no cache of keys or values that Redpoll can keep: {}", past.name, reason);
}

}  // namespace

Value* Caches::add_past(TensorInfo& declared) {
  Shape shape;
  for (const Dimension& dimension : *declared.shape) {
    const auto* fixed = std::get_if<int64_t>(&dimension);
    shape.push_back(fixed != nullptr ? Dim(*fixed) : b_.new_extent());
  }
  if (shape[kTokensAxis].is_constant()) refuse_past(declared, "its third axis has a fixed length, as a state's has");
  shape[0] = inputs_.tokens->dim(0);
  shape[kTokensAxis] = inputs_.longest() - inputs_.tokens->dim(1);
  shape[kTokensAxis].expr()->lower = 0;  // Only a ragged batch breaks this, and then nothing reads the extent.
  Value* past = b_.graph().add_value(Type::tensor(*declared.dtype, std::move(shape)));
  in_file_order_.push_back(&(entries_[past] = {&declared, past}));
  return past;
}

Caches::Entry* Caches::entry_of(const Value* past) {
  const auto found = entries_.find(before_casts(past));
  if (found == entries_.end()) return nullptr;
  if (found->second.present != nullptr) refuse_past(*found->second.declared, "it is appended to twice");
  return &found->second;
}

Values Caches::lower_group_query(const Operation& n) {
  Entry* keys = entry_of(n.optional(group_query::kPastKeys));
  Entry* values = entry_of(n.optional(group_query::kPastValues));
  if (keys == nullptr || values == nullptr || keys == values) return {};
  const auto [operands, options] = group_query::of_new_tokens(b_, n, inputs_.positions, inputs_.longest());
  for (const auto& [entry, tokens] : {std::pair(keys, operands.keys), std::pair(values, operands.values)}) {
    Shape shape = tokens->shape();
    shape[kTokensAxis] = inputs_.longest();
    entry->tokens = tokens;
    entry->present = b_.graph().add_value(Type::tensor(tokens->dtype(), std::move(shape)));
  }
  Value* sums = cached_attention(b_, operands, options, add_layer(*keys, *values), inputs_.longest());
  return {merge_heads(b_, sums), keys->present, values->present};
}

CacheLayer Caches::add_layer(const Entry& keys, const Entry& values) {
  const auto extent = [](const Entry& entry, int axis) {
    if (!entry.tokens->dim(axis).is_constant()) refuse_past(*entry.declared, "its heads or their size vary");
    return entry.tokens->dim(axis).constant();
  };
  const auto holds_halves = [](const Entry& entry) {
    return entry.past->dtype() == DType::kFloat16 || entry.tokens->dtype() == DType::kFloat16;
  };
  if (extent(keys, kHeadsAxis) != extent(values, kHeadsAxis))
    refuse_past(*values.declared, "the keys of its layer have another number of heads");
  return layout_.add({holds_halves(keys) && holds_halves(values) ? DType::kFloat16 : DType::kFloat32,
                      extent(keys, kHeadsAxis), extent(keys, kSizeAxis), extent(values, kSizeAxis)});
}

void Caches::find_presents(const Values& outputs) {
  if (entries_.empty()) {
    fail<UnsupportedError>(
        "the model takes no past keys and values, so it has no cache; export it with one, as Optimum's task "
        "text-generation-with-past does");
  }
  std::set<const Value*> given;
  for (const Value* output : outputs) {
    const Value* present = before_casts(output);
    const auto* op = present->made_by<Concat>();
    if (!given.insert(present).second || op == nullptr || op->axis != kTokensAxis) continue;
    const Values& parts = present->producer->inputs;
    Entry* entry = entry_of(parts[0]);
    if (entry == nullptr || parts.size() != 2) continue;
    entry->tokens = parts[1];
    entry->present = present->producer->output();
    b_.set_origin(present->producer->origin);
    b_.require_equal(parts[1]->dim(kTokensAxis), inputs_.tokens->dim(1), "{} positions are appended for {} tokens",
                     {parts[1]->dim(kTokensAxis), inputs_.tokens->dim(1)});
  }
  for (const Entry* entry : in_file_order_) {
    if (!given.contains(entry->present))
      refuse_past(*entry->declared, "no output is that input with the new tokens after it, outside of control flow");
  }
}

bool Caches::complete_declarations() {
  bool was_open = false;
  for (const Entry* entry : in_file_order_) {
    for (const int axis : {kHeadsAxis, kSizeAxis}) {
      if (entry->past->dim(axis).is_constant()) continue;
      if (!entry->tokens->dim(axis).is_constant()) refuse_past(*entry->declared, "its heads or their size vary");
      (*entry->declared->shape)[axis] = entry->tokens->dim(axis).constant();
      was_open = true;
    }
  }
  return was_open;
}

// A layer multiplies by its keys before its values, and by those before the next layer's keys.
std::vector<Caches::Entry*> Caches::joined_in_order_of_use() {
  std::map<const Value*, Entry*> sources;
  std::set<Entry*> waiting;
  for (Entry* entry : in_file_order_) {
    if (entry->present->producer != nullptr) waiting.insert(sources[entry->present] = entry);
  }
  std::vector<Entry*> order;
  for (const Node& node : b_.graph().nodes()) {
    for (const Value* input : node.inputs) {
      const auto source = sources.find(input);
      if (source == sources.end()) continue;
      if (node.as<MatMul>() == nullptr && node.as<Attention>() == nullptr) {
        for (const Value* output : node.outputs) sources.emplace(output, source->second);
      } else if (waiting.erase(source->second) > 0) {
        order.push_back(source->second);
      }
    }
  }
  for (Entry* entry : in_file_order_) {
    if (waiting.contains(entry)) refuse_past(*entry->declared, "no attention reads it");
  }
  if (order.size() % 2 != 0) refuse_past(*order.back()->declared, "keys and values do not come in pairs");
  return order;
}

CacheLayout Caches::connect() {
  Graph& graph = b_.graph();
  const std::vector<Entry*> joined = joined_in_order_of_use();
  std::map<const Value*, std::pair<CacheLayer, bool>> places;
  for (size_t i = 0; i < joined.size(); i += 2) {
    const CacheLayer layer = add_layer(*joined[i], *joined[i + 1]);
    places[joined[i]->present] = {layer, true};
    places[joined[i + 1]->present] = {layer, false};
  }
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    const auto place = node->as<Concat>() != nullptr ? places.find(node->output()) : places.end();
    if (place == places.end() || node->erased) continue;
    b_.move_to(node);
    b_.set_origin(node->origin);
    const auto& [layer, of_keys] = place->second;
    graph.replace(node->output(), update_cache(b_, node->inputs[1], layer, of_keys, inputs_.longest()));
  }
  b_.move_to(graph.nodes().end());
  graph.sweep();
  for (const Entry* entry : in_file_order_) {
    for (const Value* unset : {entry->past, entry->present}) {
      if (!unset->users.empty())
        refuse_past(*entry->declared, text("{} reads it", to_string(*unset->users[0]->origin)));
    }
  }
  return layout_;
}

}  // namespace redpoll::onnx
