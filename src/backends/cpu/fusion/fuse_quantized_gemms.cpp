#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/quantize.hpp"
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

Value* fuse_quantized_gemm(Builder& b, const Node& node) {
  static const Pattern x, stored_zero, bias;
  static const Pattern x_zero = Pattern().where([](const Value* zero) { return product(zero->shape()) == 1; });
  static const Pattern stored = Pattern().where([](const Value* codes) { return bits_of(codes->dtype()) <= 8; });
  static const std::vector<Pattern> operands{pattern::op<Dequantize>({x, x_zero}),
                                             pattern::op<Dequantize>({stored, stored_zero}), pattern::optional(bias)};
  static const Pattern gemm = pattern::op<Conv>(operands) | pattern::op<MatMul>(operands);
  const Value* out = node.output();
  const Match m = gemm.match(out);
  if (!m) return nullptr;

  auto op = std::make_shared<QuantizedGemm>();
  if (const auto* conv = node.as<Conv>()) op->conv = *conv;
  const int axis = op->conv ? 0 : -1;
  Value* weights = m[stored];
  Value* weight_zero = along_only(b, m[stored_zero], weights, axis);
  const bool is_narrow = is_byte(m[x]) && out->dtype() == DType::kInt32;
  const bool may_narrow = (is_byte(m[x]) || m[x]->dtype() == DType::kInt16) && out->dtype() == DType::kInt64 &&
                          known_scalar(m[x_zero]) == 0 && known_scalar(m[stored_zero]) == 0;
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
