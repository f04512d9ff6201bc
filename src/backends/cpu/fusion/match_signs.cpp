// The same number is 128 higher as uint8 than as int8, so a tensor and its zero point can change type together.
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "backends/cpu/gemm/requantizer.hpp"
#include "passes/quantized.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

const EpilogueStep* addition_of(const QuantizedGemm& op) {
  const std::vector<EpilogueStep>& steps = op.epilogue.steps;
  return !steps.empty() && steps.back().kind == EpilogueStep::Kind::kAddQuantized ? &steps.back() : nullptr;
}

bool may_change_sign(const Value* bytes) {
  for (size_t i = 0; i < bytes->users.size(); ++i) {
    const Node& user = *bytes->users[i];
    const auto* op = user.as<QuantizedGemm>();
    if (op == nullptr) return false;
    const auto input = static_cast<size_t>(bytes->used_as[i]);
    const bool is_added = addition_of(*op) != nullptr && addition_of(*op)->operand == input;
    if (!is_added && !(input == QuantizedGemm::kX && known_scalar(user.inputs[QuantizedGemm::kXZero]))) return false;
  }
  return !bytes->is_output;
}

// The nodes before this one have changed already, and it catches up with them.
Value* match_signs(Builder& b, const Node& node, DType wanted) {
  const auto* old = node.as<QuantizedGemm>();
  if (old == nullptr) return nullptr;
  const Value* zero = node.inputs[QuantizedGemm::kXZero];
  const Value* out = node.output();
  const EpilogueStep* added = addition_of(*old);
  const bool changes_input = node.inputs[QuantizedGemm::kX]->dtype() != zero->dtype();
  const bool changes_addend = added != nullptr && node.inputs[added->operand]->dtype() != added->addition.other_dtype;
  const bool changes_output = is_byte(out) && out->dtype() != wanted && may_change_sign(out);
  if (!changes_input && !changes_addend && !changes_output) return nullptr;

  const std::shared_ptr<GemmOp> op = old->copy();
  Values inputs = node.inputs;
  if (changes_input) {
    const auto number = static_cast<int>(known_scalar(zero).value());
    inputs[QuantizedGemm::kXZero] = b.scalar(wanted, zero_as(wanted, zero->dtype(), number));
  }
  if (changes_addend) {
    Addition& addition = op->epilogue.steps.back().addition;
    addition.other_zero = zero_as(wanted, std::exchange(addition.other_dtype, wanted), addition.other_zero);
  }
  if (changes_output) op->epilogue.steps.back().zero_point = zero_as(wanted, out->dtype(), old->epilogue.zero_point());
  return b.add_unfolded(op, std::move(inputs), {Type::tensor(changes_output ? wanted : out->dtype(), out->shape())})
      .output();
}

}  // namespace

void match_signs(Graph& graph, const MemoryBudget& memory, DType wanted) {
  rewrite(graph, memory, [wanted](Builder& b, const Node& node) { return match_signs(b, node, wanted); });
}

}  // namespace redpoll::cpu
