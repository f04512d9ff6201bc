#include <algorithm>

#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/quantize.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

using Function = decltype(Chain::Instruction::function);

bool is_wide_integer(const Value* value) { return value->dtype() == DType::kInt32 || value->dtype() == DType::kInt64; }

// Rounding to float32 moves no integer past these, nor onto one of them.
bool are_small_constants(const Value* value) {
  constexpr int64_t kFirstInexact = 1 << 24;
  return value->constant && std::ranges::all_of(TensorRef(*value->constant).to_vector<int64_t>(),
                                                [](int64_t x) { return x > -kFirstInexact && x < kFirstInexact; });
}

std::optional<Function> binary_function(BinaryKind kind, const Value* x) {
  if (x->dtype() == DType::kBool && kind == BinaryKind::kAnd) return BinaryKind::kMin;
  if (x->dtype() == DType::kBool && kind == BinaryKind::kOr) return BinaryKind::kMax;
  // Integers wrap, so only the functions that cannot leave their range are the same in floats.
  const bool only_orders = kind == BinaryKind::kMin || kind == BinaryKind::kMax || kind >= BinaryKind::kEqual;
  return has_kernel(kind) && (is_float32(x) || only_orders) ? std::optional(kind) : std::nullopt;
}

std::optional<Function> function_of(const Node& node) {
  const Value* out = node.output();
  if (dynamic_cast<const Elementwise*>(node.op.get()) == nullptr || !has_kernel(out->dtype())) return std::nullopt;
  const Value* x = node.inputs[0];
  if (node.as<Cast>() != nullptr) {
    // An integer that float32 rounds is beyond the range of float16, so nothing is rounded twice.
    const bool rounds_once = is_float(out->dtype()) && (has_kernel(x->dtype()) || is_wide_integer(x));
    return rounds_once ? std::optional(UnaryFunction{UnaryKind::kClamp, -INFINITY, INFINITY}) : std::nullopt;
  }
  if (const auto* op = node.as<Binary>(); op != nullptr && op->kind >= BinaryKind::kEqual && is_wide_integer(x))
    return std::ranges::any_of(node.inputs, are_small_constants) ? std::optional(op->kind) : std::nullopt;
  if (!std::ranges::all_of(node.inputs, [](const Value* input) { return has_kernel(input->dtype()); }))
    return std::nullopt;
  if (const auto* op = node.as<Unary>(); op != nullptr && is_float32(x) && has_kernel(op->function.kind))
    return op->function;
  if (const auto* op = node.as<Binary>()) return binary_function(op->kind, x);
  if (node.as<Select>() != nullptr) return TernaryKind::kSelect;
  if (node.as<Quantize>() != nullptr) return TernaryKind::kQuantize;
  if (node.as<Dequantize>() != nullptr && is_float32(out)) return TernaryKind::kScaleDifference;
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
    if (is_integer(x->dtype())) continue;  // Storing these rounds and saturates.
    if (std::ranges::count(x->users, &node) != std::ssize(x->users) || std::ranges::count(chosen, x) > 0) continue;
    inputs += x->producer->inputs.size() - 1;
    instructions += chain->instructions.size() + (is_half(x->dtype()) ? 1 : 0);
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
      chain->instructions.push_back(
          {old.function, {renumber(old.operands[0]), renumber(old.operands[1]), renumber(old.operands[2])}});
    }
    size_t& result = numbers[x] = inputs.size() + chain->instructions.size() - 1;
    if (!is_half(x->dtype())) continue;
    chain->instructions.push_back({x->dtype(), {result, result, result}});
    ++result;
  }
  const auto operand = [&](size_t i) { return numbers.at(node.inputs[std::min(i, node.inputs.size() - 1)]); };
  chain->instructions.push_back({function, {operand(0), operand(1), operand(2)}});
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
