#include <algorithm>

#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/quantize.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

using Function = decltype(Chain::Instruction::function);

bool is_wide_integer(const Value* value) { return value->dtype() == DType::kInt32 || value->dtype() == DType::kInt64; }

// Rounding to float32 moves no integer past these, nor onto one of them.
bool are_small_constants(const Value* value) {
  constexpr int64_t kFirstInexact = 1 << 24;
  return std::ranges::all_of(TensorRef(*value->constant).to_vector<int64_t>(),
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
  using namespace pattern;
  static const Pattern exact = Pattern().where([](const Value* x) { return has_kernel(x->dtype()); });
  static const Pattern wide = Pattern().where(is_wide_integer);
  static const Pattern small = constant().where(is_wide_integer).where(are_small_constants);
  static const Pattern real = Pattern().where(is_float32);
  static const auto compares = [](const Binary& op) { return op.kind >= BinaryKind::kEqual; };

  // An integer that float32 rounds is beyond the range of float16, so nothing is rounded twice.
  static const Pattern conversion = op<Cast>({exact | wide}).where([](const Value* x) { return is_float(x->dtype()); });
  static const Pattern function = op<Unary>({real}, [](const Unary& op) { return has_kernel(op.function.kind); });
  static const Pattern comparison = op<Binary>({wide, small}, compares) | op<Binary>({small, rest()}, compares);
  static const Pattern arithmetic = op<Binary>({rest(exact)});
  static const Pattern selection = op<Select>({rest(exact)});
  static const Pattern rounding = op<Quantize>({rest(exact)});
  static const Pattern scaling = op<Dequantize>({rest(exact)}).where(is_float32);
  static const Pattern link =
      (conversion | function | comparison | arithmetic | selection | rounding | scaling).where([](const Value* x) {
        return has_kernel(x->dtype());
      });

  const Match m = link.match(node.output());
  if (!m) return std::nullopt;
  if (m[conversion] != nullptr) return UnaryFunction{UnaryKind::kClamp, -INFINITY, INFINITY};
  if (m[function] != nullptr) return m.op<Unary>(function).function;
  if (m[comparison] != nullptr) return m.op<Binary>(comparison).kind;
  if (m[arithmetic] != nullptr) return binary_function(m.op<Binary>(arithmetic).kind, node.inputs[0]);
  if (m[selection] != nullptr) return TernaryKind::kSelect;
  return m[rounding] != nullptr ? TernaryKind::kQuantize : TernaryKind::kScaleDifference;
}

// The operands whose chains can become part of this node's. One that is broadcast would be computed many times over.
Values inlinable_operands(const Node& node) {
  // Storing integers rounds and saturates.
  static const Pattern earlier =
      pattern::op<Chain>().where([](const Value* x) { return !x->is_output && !is_integer(x->dtype()); });
  Values chosen;
  size_t inputs = node.inputs.size();
  size_t instructions = 1;
  for (Value* x : node.inputs) {
    if (!earlier.match(x) || x->shape() != node.output()->shape()) continue;
    if (std::ranges::count(x->users, &node) != std::ssize(x->users) || std::ranges::count(chosen, x) > 0) continue;
    inputs += x->producer->inputs.size() - 1;
    instructions += x->made_by<Chain>()->instructions.size() + (is_half(x->dtype()) ? 1 : 0);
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
