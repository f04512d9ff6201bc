// Each operator on 16-bit floats becomes one on float32, followed by a Cast to its old type. The next operator reads
// the float32 value from before that Cast, so the Cast survives only where the 16 bits themselves are needed.
#include <algorithm>
#include <unordered_map>

#include "ops/builder/deferred.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "passes/passes.hpp"

namespace redpoll {
namespace {

bool holds_halves(const Value* value) { return value->type.is_ranked_tensor() && is_half(value->dtype()); }

// What a 16-bit value was before a rounding that the file does not ask for, or null.
Value* unrounded(const Value* value) {
  const auto* op = value->made_by<Cast>();
  return op != nullptr && !op->is_explicit && holds_halves(value) ? value->producer->inputs[0] : nullptr;
}

// Whether the node only moves 16-bit elements, and loses nothing by moving them as they are. Constants are widened
// before they move, so that a weight is always a Cast of the file's own tensor.
bool moves_halves(const Node& node, const Operator& op) {
  const bool overwrites = node.as<Scatter>() != nullptr && !node.as<Scatter>()->combine;
  bool has_stored = false;
  bool has_computed = false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value* input = node.inputs[i];
    if (!holds_halves(input)) continue;
    if (!op.moves(i) && !overwrites) return false;
    (unrounded(input) != nullptr ? has_computed : has_stored) |= !input->constant;
  }
  // New entries of a cache are rounded for the output anyway.
  return has_stored && (!has_computed || node.output()->is_output);
}

class HalfWidener {
 public:
  HalfWidener(Graph& graph, const MemoryBudget& memory) : b_(graph, memory) {}

  // Returns whether it replaced the node.
  bool visit(Graph::Position place) {
    const Node& node = *place;
    if (std::ranges::none_of(node.inputs, holds_halves) && std::ranges::none_of(node.outputs, holds_halves))
      return false;
    b_.move_to(place);
    b_.set_origin(node.origin);
    const Values results = rebuilt(node);
    for (size_t i = 0; i < results.size(); ++i) b_.graph().replace(node.outputs[i], results[i]);
    return !results.empty();
  }

 private:
  // New values for the node's outputs, or none if it stays.
  Values rebuilt(const Node& node) {
    if (const auto* deferred = node.as<Deferred>()) return hand_over(node, *deferred);
    const auto op = std::dynamic_pointer_cast<const Operator>(node.op);
    if (op == nullptr) return {};
    if (node.as<Cast>() != nullptr) {
      if (!holds_halves(node.inputs[0])) return {};
      Value* x = wide(node.inputs[0]);
      const Value* out = node.output();
      return {out->dtype() == DType::kFloat32 ? x : b_.add(op, {x}, out->dtype(), out->shape())};
    }
    if (op->depends_on_width() || moves_halves(node, *op)) return {};

    Values operands;
    for (Value* input : node.inputs) operands.push_back(holds_halves(input) ? wide(input) : input);
    std::vector<Type> types = node.output_types();
    for (Type& type : types) type.dtype = is_half(type.dtype) ? DType::kFloat32 : type.dtype;
    Values results = b_.add(op, std::move(operands), std::move(types));
    for (size_t i = 0; i < results.size(); ++i) results[i] = cast(b_, results[i], node.outputs[i]->dtype());
    return results;
  }

  // A deferred part gets the Casts of its inputs, so that this pass sees through them when that part is built.
  Values hand_over(const Node& node, const Deferred& op) {
    Values operands = node.inputs;
    std::vector<std::pair<size_t, DType>> narrowed;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (unrounded(operands[i]) == nullptr || op.needs[i] == Deferred::Need::kValue) continue;
      narrowed.emplace_back(i, operands[i]->dtype());
      operands[i] = wide(operands[i]);
    }
    if (narrowed.empty()) return {};
    const auto recipe = [narrowed, inner = op.recipe](Builder& b, Values given) {
      for (const auto& [input, dtype] : narrowed) given[input] = cast(b, given[input], dtype);
      return inner(b, given);
    };
    return b_.add_unfolded(std::make_shared<Deferred>(recipe, op.needs), operands, node.output_types()).outputs;
  }

  Value* wide(Value* half) {
    Value*& known = widened_[half];
    const bool is_alive = known != nullptr && (known->constant || (known->producer && !known->producer->erased));
    if (!is_alive) known = cast(b_, unrounded(half) != nullptr ? unrounded(half) : half, DType::kFloat32);
    return known;
  }

  Builder b_;
  std::unordered_map<const Value*, Value*> widened_;
};

}  // namespace

void widen_halves(Graph& graph, const MemoryBudget& memory) {
  HalfWidener widener(graph, memory);
  bool has_replaced = false;
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    try {
      if (!node->erased && widener.visit(node)) has_replaced = true;
    } catch (const Error&) {
      rethrow_with_context(to_string(*node->origin));
    }
  }
  if (has_replaced) graph.sweep();
}

}  // namespace redpoll
