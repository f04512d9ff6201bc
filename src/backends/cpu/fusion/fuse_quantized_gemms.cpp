#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "passes/pattern.hpp"
#include "passes/quantized.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

// Whether sums of 16-bit inputs stay within int32, which constant weights can show. `bias` may be null.
bool fits_int32(const Value* weights, int axis, const Value* bias) {
  if (!weights->constant || (bias != nullptr && !bias->constant)) return false;
  const TensorRef ref(*weights->constant);
  const AxisSplit split(ref.shape, weights->axis(axis));
  std::vector<double> bounds(split.length);
  for (int64_t i = 0; bias != nullptr && i < split.length; ++i)
    bounds[i] = std::abs(TensorRef(*bias->constant).get<double>(i));
  for (int64_t i = 0; i < ref.count(); ++i)
    bounds[i / split.inner % split.length] += std::ldexp(std::abs(ref.get<double>(i)), 15);
  return std::ranges::all_of(bounds, [](double bound) { return bound <= INT32_MAX; });
}

// Sums of bytes that could pass int32, as when the depth is a sequence's length, are made in pieces of that depth.
Value* multiply_in_pieces(Builder& b, Values operands, const Value* out) {
  constexpr int64_t kSafeDepth = 1 << 15;
  Value*& x = operands[QuantizedGemm::kX];
  Value*& weights = operands[QuantizedGemm::kWeights];
  const Dim depth = x->dim(-1);
  const Dim pieces = max(ceil_div(depth, kSafeDepth), 1);
  const Dim length = ceil_div(depth, pieces);
  const auto cut = [&](Value* whole, int axis, Value* filler) {
    Shape shape = whole->shape();
    shape[axis] = pieces * length;
    whole = b.add(std::make_shared<Pad>(PadMode::kConstant, Shape(shape.size(), 0)), {whole, reshape(b, filler, {})},
                  whole->dtype(), shape);
    shape[axis] = length;
    shape.insert(shape.begin() + axis, pieces);
    return b.add(std::make_shared<Reshape>(), {whole}, whole->dtype(), shape);
  };
  x = move_axis(b, cut(x, x->rank() - 1, operands[QuantizedGemm::kXZero]), -2, -3);
  weights = cut(weights, weights->rank() - 2, b.scalar(weights->dtype(), 0));
  Shape shape = out->shape();
  shape.insert(shape.end() - 2, pieces);
  Value* sums =
      b.add_unfolded(std::make_shared<QuantizedGemm>(), operands, {Type::tensor(DType::kInt32, shape)}).output();
  return reduce(b, ReduceKind::kSum, cast(b, sums, out->dtype()), {-3}, false);
}

Value* fuse_quantized_gemm(Builder& b, const Node& node) {
  static const Pattern x, stored_zero, bias;
  static const Pattern x_zero = Pattern().where([](const Value* zero) { return product(zero->shape()) == 1; });
  static const Pattern stored = Pattern().where([](const Value* codes) { return bits_of(codes->dtype()) <= 8; });
  static const Pattern left = pattern::op<Dequantize>({x, x_zero}),
                       right = pattern::op<Dequantize>({stored, stored_zero});
  static const Pattern turned = pattern::op<Transpose>({right}).where([](const Value* matrix) {
    return matrix->rank() == 2 && matrix->producer->inputs[0]->producer->inputs[0]->constant;
  });
  static const Pattern gemm = pattern::op<Conv>({left, right, pattern::optional(bias)}) |
                              pattern::op<MatMul>({left, right | turned, pattern::optional(bias)});
  const Value* out = node.output();
  const Match m = gemm.match(out);
  if (!m) return nullptr;

  auto op = std::make_shared<QuantizedGemm>();
  if (const auto* conv = node.as<Conv>()) op->conv = *conv;
  op->has_columns_as_rows = m[turned] != nullptr;
  const int axis = op->conv || op->has_columns_as_rows ? 0 : -1;
  Value* weights = m[stored];
  Value* weight_zero = along_only(b, m[stored_zero], weights, axis);
  const bool is_narrow = is_byte(m[x]) && out->dtype() == DType::kInt32;
  const bool may_narrow = (is_byte(m[x]) || m[x]->dtype() == DType::kInt16) && out->dtype() == DType::kInt64 &&
                          known_scalar(m[x_zero]) == 0 && known_scalar(m[stored_zero]) == 0;
  if (weight_zero != nullptr && !op->conv && m[bias] == nullptr && is_byte(m[x]) && is_byte(weights) &&
      !weights->constant && out->dtype() == DType::kInt64)
    return multiply_in_pieces(b, {m[x], m[x_zero], weights, weight_zero}, out);
  if (weight_zero == nullptr || (!is_narrow && !(may_narrow && fits_int32(weights, axis, m[bias])))) return nullptr;
  if (bits_of(weights->dtype()) < 8) {
    weights = cast(b, weights, DType::kInt8);
    weight_zero = cast(b, weight_zero, DType::kInt8);
  }
  Values inputs{m[x], m[x_zero], weights, weight_zero};
  if (m[bias] != nullptr) {
    op->epilogue.steps.push_back({EpilogueStep::Kind::kBias, inputs.size()});
    inputs.push_back(cast(b, m[bias], DType::kInt32));
  }
  return cast(b, b.add_unfolded(std::move(op), inputs, {Type::tensor(DType::kInt32, out->shape())}).output(),
              out->dtype());
}

}  // namespace

void fuse_quantized_gemms(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) { return fuse_quantized_gemm(b, node); });
}

}  // namespace redpoll::cpu
