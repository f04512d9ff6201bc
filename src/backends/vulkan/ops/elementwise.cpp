// An elementwise operator joins the chain of the shader that makes an operand, or else begins a chain.
#include "ops/core/elementwise.hpp"

#include "backends/vulkan/ops/families.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::vulkan {
namespace {

constexpr int kNoFunction = 0;

int code_of(UnaryKind kind) {
  using enum UnaryKind;
  static constexpr std::pair<UnaryKind, int> kCodes[]{
      {kAbs, glsl::kAbs},
      {kNeg, glsl::kNeg},
      {kSign, glsl::kSign},
      {kClamp, glsl::kClamp},
      {kNot, glsl::kNot},
      {kFloor, glsl::kFloor},
      {kCeil, glsl::kCeil},
      {kRound, glsl::kRound},
      {kSqrt, glsl::kSqrt},
      {kReciprocal, glsl::kReciprocal},
      {kExp, glsl::kExp},
      {kLog, glsl::kLog},
      {kSin, glsl::kSin},
      {kCos, glsl::kCos},
      {kTanh, glsl::kTanh},
      {kErf, glsl::kErf},
      {kSigmoid, glsl::kSigmoid},
      {kSoftplus, glsl::kSoftplus},
      {kSilu, glsl::kSilu},
      {kGelu, glsl::kGelu},
      {kGeluTanh, glsl::kGeluTanh},
      {kHardSigmoid, glsl::kHardSigmoid},
      {kHardSwish, glsl::kHardSwish},
      {kLeakyRelu, glsl::kLeakyRelu},
      {kElu, glsl::kElu},
      {kSoftsign, glsl::kSoftsign},
      {kAffine, glsl::kAffine},
      {kScaledTanh, glsl::kScaledTanh},
      {kThreshold, glsl::kThreshold},
  };
  const auto* found = std::ranges::find(kCodes, kind, &std::pair<UnaryKind, int>::first);
  return found != std::end(kCodes) ? found->second : kNoFunction;
}

int code_of(BinaryKind kind) {
  using enum BinaryKind;
  static constexpr std::pair<BinaryKind, int> kCodes[]{
      {kAdd, glsl::kAdd},   {kSub, glsl::kSub},
      {kMul, glsl::kMul},   {kDiv, glsl::kDiv},
      {kPow, glsl::kPow},   {kMin, glsl::kMin},
      {kMax, glsl::kMax},   {kPRelu, glsl::kPRelu},
      {kAnd, glsl::kMul},   {kOr, glsl::kMax},
      {kXor, glsl::kXor},   {kEqual, glsl::kEqual},
      {kLess, glsl::kLess}, {kLessEqual, glsl::kLessEqual},
  };
  const auto* found = std::ranges::find(kCodes, kind, &std::pair<BinaryKind, int>::first);
  return found != std::end(kCodes) ? found->second : kNoFunction;
}

Chain::Function function_of(const Node& node) {
  if (const auto* op = node.as<Unary>()) return {code_of(op->function.kind), op->function.alpha, op->function.beta};
  if (const auto* op = node.as<Binary>()) return {code_of(op->kind)};
  if (node.as<Select>() != nullptr) return {glsl::kSelect};
  const DType to = node.output()->dtype();
  return {to == DType::kBool ? glsl::kToBool : (to == DType::kFloat16 ? glsl::kToHalf : glsl::kCopy)};
}

std::string_view refuse_elementwise(const Node& node) {
  return function_of(node).code == kNoFunction ? "no shader has its function" : "";
}

// Neighbouring threads should read neighbouring elements, so a transpose is better done by itself.
bool is_read_in_order(const StridedView& view) { return is_dense_along(view, 1) || view.strides.back() == 0; }

// `operand` is not read from memory, but is the value of the chain so far. It may be null.
std::vector<Traced> arguments_of(const Node& node, const Value* operand, const Lowering& lowering) {
  std::vector<Traced> arguments;
  for (Value* argument : node.inputs) {
    Traced& traced = arguments.emplace_back(Chain::so_far());
    if (argument == operand) continue;
    traced = lowering.trace(argument, &is_read_in_order);
    traced.view = broadcast_view(traced.view, node.output()->shape());
  }
  return arguments;
}

// The node as the end of the DeviceOp that makes `operand`, perhaps behind a reshape that keeps its rows. Or null.
Value* join_producer(Builder& b, const Node& node, const Value* operand, const Lowering& lowering) {
  const Value* out = node.output();
  const auto is_this_node = [&](const Node* user) { return user == &node; };
  if (operand->is_output || !std::ranges::all_of(operand->users, is_this_node) || operand->shape() != out->shape())
    return nullptr;
  const bool is_reshaped = operand->made_by<Reshape>() != nullptr;
  const Value* made = is_reshaped ? operand->producer->inputs[0] : operand;
  const auto* before = made->made_by<DeviceOp>();
  if (before == nullptr || !before->chain) return nullptr;
  const std::vector<Traced> arguments = arguments_of(node, operand, lowering);
  if (is_reshaped && (!made->has_one_use() || made->rank() == 0 || out->rank() == 0 || made->dim(-1) != out->dim(-1) ||
                      std::ranges::any_of(arguments, Chain::needs_shape)))
    return nullptr;

  DeviceOp op = *before;
  Values inputs = made->producer->inputs;
  if (!op.chain.value().append(function_of(node), arguments, inputs)) return nullptr;
  b.set_origin(made->producer->origin);
  Value* joined = add_device_op(b, std::move(op), std::move(inputs), Type::tensor(out->dtype(), made->shape()));
  return reshape(b, joined, out->shape());
}

Value* lower_elementwise(Builder& b, const Node& node, Lowering& lowering) {
  for (const Value* operand : node.inputs) {
    if (Value* joined = join_producer(b, node, operand, lowering)) return joined;
  }
  const bool has_quads = has_rows_in_quads(node.output());
  const auto prepare = [has_quads](const Call& call) {
    const int64_t count = call.output().count();
    Work work{"chain"};
    work.add(0, groups_for(count / (has_quads ? 4 : 1)), glsl::ElementwiseParameters{to_int(count)});
    return work;
  };
  Chain chain;
  Values inputs;
  chain.append(function_of(node), arguments_of(node, nullptr, lowering), inputs);
  return add_device_op(b, {"Elementwise", {{"elementwise", {}, {}, has_quads}}, prepare, chain}, std::move(inputs),
                       node.output()->type);
}

}  // namespace

const Family kElementwise{Family::Gain::kLittle, lower_elementwise, refuse_elementwise};

}  // namespace redpoll::vulkan
