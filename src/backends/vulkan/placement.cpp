// Products, convolutions and attention go to the GPU whenever they can. Anything else goes only if that saves a copy,
// or at least adds none.
#include "backends/vulkan/placement.hpp"

#include <unordered_set>

#include "backends/vulkan/ops/families.hpp"
#include "ops/core/cached_attention.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/update_cache.hpp"

namespace redpoll::vulkan {
namespace {

constexpr std::string_view kOnIntegers = "it works on integers";
constexpr std::string_view kOperandsOnHost = "its operands are on the CPU";

std::string_view refuse_value(const Value* value, const DeviceTraits& traits) {
  if (!value->type.is_ranked_tensor()) return "it works on other than plain tensors";
  if (is_integer(value->dtype())) return kOnIntegers;
  if (!has_device_type(value)) return "the shaders lack its type";
  if (value->rank() > glsl::kNestAxes) return "it has more than eight axes";
  return may_fit(value, traits) ? "" : "a tensor is larger than this GPU lets a shader read";
}

bool begins_with_integers(const Values& values) { return !values.empty() && is_integer(values[0]->dtype()); }

std::string_view refuse(const Node& node, const DeviceTraits& traits) {
  const Family* family = family_of(node);
  if (family == nullptr && node.as<Reshape>() == nullptr)
    return begins_with_integers(node.inputs) || begins_with_integers(node.outputs) ? kOnIntegers : "it has no shader";
  std::string_view reason = refuse_value(node.output(), traits);
  for (size_t i = 0; reason.empty() && i < node.inputs.size(); ++i) {
    const bool is_read_by_host = family != nullptr && i >= family->first_host_input && !has_device_type(node.inputs[i]);
    if (!is_read_by_host) reason = refuse_value(node.inputs[i], traits);
  }
  return reason.empty() && family != nullptr && family->refuse != nullptr ? family->refuse(node) : reason;
}

// A page holds every layer, so it lies on one side alone.
void keep_caches_together(Graph& graph) {
  const auto keeps_cache = [](const Node& node) {
    return (node.as<CachedAttention>() != nullptr || node.as<UpdateCache>() != nullptr) && !is_on_device(node);
  };
  if (std::ranges::none_of(graph.nodes(), keeps_cache)) return;
  for (Node& node : graph.nodes()) {
    if (node.as<CachedAttention>() != nullptr && is_on_device(node))
      node.fallback = "another layer has the cache on the CPU";
  }
}

bool is_made_on_device(const Value* value) { return value->producer != nullptr && is_on_device(*value->producer); }

bool is_graph_input(const Value* value) {
  while (value->made_by<Reshape>() != nullptr) value = value->producer->inputs[0];
  return value->producer == nullptr && !value->constant && is_float(value->dtype());
}

class Placer {
 public:
  // In the graph's order. A graph's inputs and tables may as well be read on either side.
  void follow_operands(Node& node) {
    const Family* family = family_of(node);
    const Family::Gain gain = family != nullptr ? family->gain : Family::Gain::kLittle;
    if (is_on_device(node) && gain == Family::Gain::kLittle && std::ranges::none_of(node.inputs, is_made_on_device)) {
      const bool reads_table = node.as<Gather>() != nullptr && node.inputs[0]->constant;
      if (family == nullptr || (!reads_table && std::ranges::none_of(node.inputs, is_graph_input)))
        node.fallback = kOperandsOnHost;
    }
    const auto follows = [&](const std::unordered_set<const Node*>& nodes) {
      return std::ranges::any_of(node.inputs, [&](const Value* x) { return nodes.contains(x->producer); });
    };
    if (is_on_device(node) && (gain == Family::Gain::kMuch || follows(anchored_))) anchored_.insert(&node);
    if (follows(after_host_) || (!is_on_device(node) && node.as<Reshape>() == nullptr)) after_host_.insert(&node);
  }

  // In reverse order. Light work between two steps of the host is not worth a round trip.
  void follow_users(Node& node) const {
    if (!is_on_device(node) || anchored_.contains(&node)) return;
    const Value* out = node.output();
    const bool is_read_on_host = !std::ranges::all_of(out->users, [](const Node* user) { return is_on_device(*user); });
    if (is_read_on_host || (out->is_output && after_host_.contains(&node)))
      node.fallback = "copies to the GPU and back would cost more than its work";
  }

 private:
  std::unordered_set<const Node*> anchored_;  // Those that are reached from heavy work without leaving the GPU.
  std::unordered_set<const Node*> after_host_;
};

}  // namespace

void place(Graph& graph, const DeviceTraits& traits) {
  for (Node& node : graph.nodes()) node.fallback = refuse(node, traits);
  keep_caches_together(graph);
  Placer placer;
  for (Node& node : graph.nodes()) placer.follow_operands(node);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) placer.follow_users(*node);
  for (Node& node : graph.nodes()) {
    if (is_on_device(node) && node.as<Reshape>() != nullptr && !is_made_on_device(node.inputs[0]))
      node.fallback = kOperandsOnHost;
  }
}

}  // namespace redpoll::vulkan
