// GatedConv: the rewrite that finds it, and its kernel.
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "ir/usual_size.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

class GatedConvKernel final : public Kernel {
 public:
  GatedConvKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const GatedConv>(node.op)),
        context_(std::move(context)),
        weights_(pack_filters(node.inputs[1], 1, context_, shared)) {}

  bool reads(size_t input) const override { return input != 1; }

  Task prepare(const Call& call) const override {
    Extents in = call.input(0).shape;
    Extents out = call.output().shape;
    in[0] = out[0] = 1;
    const Gemm gemm(context_.ukernels, geometry_of(op_->conv.conv, in, out), context_.threads);
    return {[this, &call, gemm](std::byte* scratch) { execute(call, gemm, as_floats(scratch)); },
            packed_floats(context_.ukernels, in.back(), out.back()) * kFloatBytes, "direct",
            convolution_operations(call.output().shape, call.input(1))};
  }

 private:
  void execute(const Call& call, const Gemm& gemm, float* scaled) const {
    const Microkernels& ukernels = context_.ukernels;
    const Call ungated{call.inputs.first(call.inputs.size() - 1), call.outputs, call.dims};
    const TensorRef& gates = *call.inputs.back();
    const int64_t channels = call.input(0).shape.back();
    const int64_t filters = call.output().shape.back();
    for (int64_t image = 0; image < call.output().shape[0]; ++image) {
      const float* const factors = gates.as<float>() + (gates.count() > channels ? image * channels : 0);
      for (int64_t first = 0; first < filters; first += ukernels.nr) {
        ukernels.scale_rows(weights_.get({}, nullptr) + first * channels, factors, channels,
                            std::min(ukernels.nr, round_up(filters - first, ukernels.lanes)),
                            scaled + first * channels);
      }
      const int64_t pixel = image * gemm.rows();
      gemm.run(operands_of(op_->conv.epilogue, ungated, call.input(0).as<float>() + pixel * channels, scaled,
                           call.output().as<float>() + pixel * filters, pixel * filters));
    }
  }

  std::shared_ptr<const GatedConv> op_;
  Context context_;
  Weights weights_;
};

// Whether it has a factor for each channel of `image`, the same in all its pixels.
bool is_gate(const Value* factors, const Value* image) {
  return factors->rank() == image->rank() && factors->dim(-1) == image->dim(-1) &&
         std::all_of(factors->shape().begin() + 1, factors->shape().end() - 1, [](const Dim& dim) { return dim == 1; });
}

}  // namespace

void fuse_gates(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    const auto* op = node.as<FusedConv>();
    if (op == nullptr || !is_pointwise(op->conv) || !node.inputs[1]->constant) return nullptr;
    const Value* x = node.inputs[0];
    auto factors = x->has_one_use() ? match_binary(x, BinaryKind::kMul) : std::nullopt;
    if (factors && is_gate(factors->first, x)) std::swap(factors->first, factors->second);
    if (!factors || !is_gate(factors->second, x) || factors->first->shape() != x->shape()) return nullptr;
    const std::optional<int64_t> pixels = usual_value(product(std::span(x->shape()).subspan(1, x->rank() - 2)));
    if (pixels && *pixels <= node.inputs[1]->dim(0).constant()) return nullptr;
    Values inputs = node.inputs;
    inputs[0] = factors->first;
    inputs.push_back(factors->second);
    return add_fused(b, std::make_shared<GatedConv>(*op), inputs, node.output());
  });
}

std::unique_ptr<Kernel> create_gated_conv(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<GatedConvKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
