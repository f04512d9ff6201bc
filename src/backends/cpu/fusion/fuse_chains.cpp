#include <algorithm>
#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/quantize.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

// Every instruction set has the same functions.
const Microkernels& any_microkernels() { return microkernels_for(Isa::kPortable); }

// The type that holds every value of `dtype` and has the most functions.
DType working_type(DType dtype) {
  if (is_half(dtype)) return DType::kFloat32;
  if (dtype == DType::kUInt32) return DType::kInt64;
  return !is_float(dtype) && size_of(dtype) < 4 ? DType::kInt32 : dtype;
}

// The type that a cast goes to first, on a way that rounds or wraps just as one step would.
DType next_type(DType from, DType to) {
  if (any_microkernels().find_cast(from, to) != nullptr) return to;
  if (working_type(from) != from) return working_type(from);
  // An integer that float32 rounds is beyond the range of float16.
  if (is_half(to)) return to == DType::kFloat16 && is_integer(from) ? DType::kFloat32 : to;
  return from == DType::kFloat64 ? DType::kInt64 : working_type(to);
}

// The chain that computes one node. It takes in those of the node's operands, if it may.
class ChainBuilder {
 public:
  ChainBuilder(Builder& b, const Node& node, bool may_inline) : b_(b), node_(node), may_inline_(may_inline) {}

  // Null if some function is missing, or the chain is too long.
  Value* build() {
    const DType dtype = node_.output()->dtype();
    const size_t result = convert(compute(), dtype);
    const bool fits = inputs_.size() <= Chain::kMaxInputs && chain_.instructions.size() <= Chain::kMaxInstructions;
    if (!is_possible_ || !fits || result < Chain::kMaxInputs) return nullptr;
    return add_fused(b_, std::make_shared<Chain>(std::move(chain_)), std::move(inputs_), node_.output());
  }

 private:
  using Move = Chain::Move;

  size_t compute() {
    constexpr DType kReal = DType::kFloat32;
    const DType given = node_.inputs[0]->dtype();
    const DType dtype = node_.output()->dtype();
    if (const auto* op = node_.as<Unary>()) {
      const DType type = working_type(given);
      is_possible_ = type == kReal || any_microkernels().find_unary(op->function.kind, type) != nullptr;
      return add(op->function, type, {operand(0, type)});
    }
    if (const auto* op = node_.as<Binary>()) return compute_binary(op->kind, given);
    if (node_.as<Select>() != nullptr)
      return add(Move::kSelect, dtype, {operand(0, given), operand(1, dtype), operand(2, dtype)});
    if (node_.as<Quantize>() != nullptr && fits_float32(dtype)) {
      const size_t whole =
          add(TernaryKind::kQuantize, kReal, {operand(0, kReal), operand(1, kReal), operand(2, kReal)});
      return add(Move::kSaturate, dtype, {whole});
    }
    if (node_.as<Dequantize>() != nullptr) {
      if (node_.inputs.size() == 2) return compute_binary(BinaryKind::kSub, dtype);
      if (fits_float32(given))
        return add(TernaryKind::kScaleDifference, kReal, {operand(0, kReal), operand(1, kReal), operand(2, kReal)});
      const size_t difference = convert(compute_binary(BinaryKind::kSub, DType::kInt64), kReal);
      return add(BinaryKind::kMul, kReal, {difference, operand(2, kReal)});
    }
    is_possible_ = node_.as<Cast>() != nullptr;
    return operand(0, given);
  }

  size_t compute_binary(BinaryKind kind, DType type) {
    if (any_microkernels().find_binary(kind, type) == nullptr) type = working_type(type);
    is_possible_ = type == DType::kFloat32 || any_microkernels().find_binary(kind, type) != nullptr;
    const size_t x = operand(0, type);
    const size_t y = operand(1, type);
    if (kind == BinaryKind::kMul && type == DType::kFloat32 && is_last_difference(x) && x != y) {
      chain_.instructions.back().function = TernaryKind::kScaleDifference;
      chain_.instructions.back().operands.push_back(y);
      return x;
    }
    return add(kind, kind >= BinaryKind::kEqual ? DType::kBool : type, {x, y});
  }

  bool is_last_difference(size_t number) const {
    if (number < Chain::kMaxInputs || number + 1 != Chain::kMaxInputs + chain_.instructions.size()) return false;
    const auto* kind = std::get_if<BinaryKind>(&chain_.instructions.back().function);
    return kind != nullptr && *kind == BinaryKind::kSub;
  }

  size_t add(const Chain::Function& function, DType dtype, std::vector<size_t> operands) {
    chain_.instructions.push_back({function, dtype, std::move(operands)});
    return Chain::kMaxInputs + chain_.instructions.size() - 1;
  }

  size_t convert(size_t number, DType to) {
    DType from =
        number < Chain::kMaxInputs ? inputs_[number]->dtype() : chain_.instructions[number - Chain::kMaxInputs].dtype;
    while (from != to && is_possible_) {
      const DType next = next_type(from, to);
      is_possible_ = any_microkernels().find_cast(from, next) != nullptr;
      number = add(Move::kCast, from = next, {number});
    }
    return number;
  }

  size_t operand(size_t index, DType dtype) {
    Value* x = node_.inputs[index];
    if (known_scalar(x)) return input(cast(b_, x, dtype));
    if (!numbers_.contains(x)) numbers_[x] = is_inlinable(x) ? take_in(*x->producer) : input(x);
    return convert(numbers_[x], dtype);
  }

  // An operand that is broadcast would be computed many times over.
  bool is_inlinable(const Value* x) const {
    return may_inline_ && x->made_by<Chain>() != nullptr && !x->is_output && x->shape() == node_.output()->shape() &&
           std::ranges::count(x->users, &node_) == std::ssize(x->users);
  }

  size_t input(Value* x) {
    const auto number = static_cast<size_t>(std::ranges::find(inputs_, x) - inputs_.begin());
    if (number == inputs_.size()) inputs_.push_back(x);
    return std::min(number, Chain::kMaxInputs - 1);
  }

  size_t take_in(const Node& earlier) {
    const size_t before = chain_.instructions.size();
    for (Chain::Instruction instruction : earlier.as<Chain>()->instructions) {
      for (size_t& old : instruction.operands)
        old = old < Chain::kMaxInputs ? input(earlier.inputs[old]) : old + before;
      chain_.instructions.push_back(std::move(instruction));
    }
    return Chain::kMaxInputs + chain_.instructions.size() - 1;
  }

  Builder& b_;
  const Node& node_;
  bool may_inline_;
  bool is_possible_ = true;
  Chain chain_;
  Values inputs_;
  std::map<const Value*, size_t> numbers_;
};

}  // namespace

void fuse_chains(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (dynamic_cast<const Elementwise*>(node.op.get()) == nullptr) return nullptr;
    Value* longer = ChainBuilder(b, node, true).build();
    return longer != nullptr ? longer : ChainBuilder(b, node, false).build();
  });
}

}  // namespace redpoll::cpu
