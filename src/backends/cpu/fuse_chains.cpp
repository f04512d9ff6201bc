#include <algorithm>

#include "backends/cpu/context.hpp"
#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/rewrites.hpp"
#include "ops/elementwise.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

using Function = decltype(Chain::Instruction::function);

std::optional<Function> function_of(const Node& node) {
  if (!is_float32(node.output())) return std::nullopt;
  if (const auto* op = node.as<Unary>(); op != nullptr && has_kernel(op->function.kind)) return op->function;
  if (const auto* op = node.as<Binary>(); op != nullptr && has_kernel(op->kind)) return op->kind;
  return std::nullopt;
}

// The operands whose chains can become part of this node's. One that is broadcast would be computed many times over.
Values inlinable_operands(const Node& node) {
  Values chosen;
  size_t inputs = node.inputs.size();
  size_t instructions = 1;
  for (Value* x : node.inputs) {
    const auto* chain = x->made_by<Chain>();
    if (chain == nullptr || x->is_output || x->shape() != node.output()->shape()) continue;
    if (std::ranges::count(x->users, &node) != std::ssize(x->users) || std::ranges::count(chosen, x) > 0) continue;
    inputs += x->producer->inputs.size() - 1;
    instructions += chain->instructions.size();
    if (inputs <= Chain::kMaxInputs && instructions <= Chain::kMaxInstructions) chosen.push_back(x);
  }
  return chosen;
}

Value* chain_up(Builder& b, const Node& node, const Function& function) {
  const Values inlined = inlinable_operands(node);
  Values inputs;
  const auto add_input = [&](Value* x) {
    if (std::ranges::count(inputs, x) == 0 && std::ranges::count(inlined, x) == 0) inputs.push_back(x);
  };
  for (const Value* x : inlined) std::ranges::for_each(x->producer->inputs, add_input);
  std::ranges::for_each(node.inputs, add_input);

  std::map<const Value*, size_t> numbers;
  for (size_t i = 0; i < inputs.size(); ++i) numbers[inputs[i]] = i;
  auto chain = std::make_shared<Chain>();
  for (const Value* x : inlined) {
    const Values& old_inputs = x->producer->inputs;
    const size_t first_result = inputs.size() + chain->instructions.size();
    const auto renumber = [&](size_t old) {
      return old < old_inputs.size() ? numbers.at(old_inputs[old]) : first_result + old - old_inputs.size();
    };
    for (const Chain::Instruction& old : x->made_by<Chain>()->instructions) {
      chain->instructions.push_back({old.function, renumber(old.x), renumber(old.y)});
    }
    numbers[x] = inputs.size() + chain->instructions.size() - 1;
  }
  chain->instructions.push_back({function, numbers.at(node.inputs.front()), numbers.at(node.inputs.back())});
  return add_fused(b, std::move(chain), std::move(inputs), node.output());
}

}  // namespace

void fuse_chains(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) {
    const std::optional<Function> function = function_of(node);
    return function ? chain_up(b, node, *function) : nullptr;
  });
}

}  // namespace redpoll::cpu
