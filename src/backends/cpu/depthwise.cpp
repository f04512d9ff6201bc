#include <algorithm>

#include "backends/cpu/creators.hpp"
#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/sliding.hpp"
#include "backends/cpu/weights.hpp"

namespace redpoll::cpu {
namespace {

// From [channels, taps] to [taps, channels], with the channels padded to whole vectors.
Weights pack_taps(const Value* value, const Context& context, PackedWeights& shared) {
  const Extents shape = constant_extents(value->shape());
  const int64_t channels = shape[0];
  const int64_t taps = shape.product() / channels;
  const int64_t padded = round_up(channels, context.kernels.lanes);
  const auto pack = [=, &kernels = context.kernels](const float* source, float* packed) {
    std::fill_n(packed, taps * padded, 0.0F);
    kernels.transpose(source, taps, packed, padded, taps, channels);
  };
  return {value, kDepthwiseForm, taps * padded, pack, context, shared};
}

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const FusedConv>(node.op)),
        context_(std::move(context)),
        weights_(pack_taps(node.inputs[1], context_, shared)),
        padded_channels_(round_up(op_->conv.groups, context_.kernels.lanes)) {}

  bool reads(size_t input) const override { return input != 1 || !weights_.is_constant(); }

  Task prepare(const Call& call) const override {
    return {[this, &call, sliding = Sliding(op_->conv.window, call)](std::byte* scratch) {
              execute(call, sliding, as_floats(scratch));
            },
            (weights_.scratch_size() + padded_channels_) * kFloatBytes};
  }

 private:
  void execute(const Call& call, const Sliding& sliding, float* scratch) const {
    const Kernels& kernels = context_.kernels;
    const Epilogue& epilogue = op_->epilogue;
    const float* weights = weights_.get(call.input(1), scratch);
    float* bias = scratch + weights_.scratch_size();
    std::fill_n(bias, padded_channels_, 0.0F);
    if (epilogue.has_bias) std::copy_n(epilogue.bias(call), op_->conv.groups, bias);

    // A residual is rare here, so it is added in a second pass, which the activation must then follow.
    const float* residual = epilogue.residual(call);
    const bool activates_later = epilogue.activation && (residual != nullptr || !epilogue.is_clamp());
    sliding.run(context_.threads, [&](const Sliding::Piece& piece) {
      kernels.depthwise(piece.row, weights + piece.first_tap * piece.row.taps * padded_channels_, bias,
                        activates_later ? Bounds{} : epilogue.bounds());
      float* results = piece.results();
      if (residual != nullptr) {
        const float* addend = residual + (results - call.output().as<float>());
        kernels.binary(BinaryKind::kAdd, {results, false}, {addend, false}, results, piece.count());
      }
      if (activates_later) kernels.unary(*epilogue.activation, results, results, piece.count());
    });
  }

  std::shared_ptr<const FusedConv> op_;
  Context context_;
  Weights weights_;
  int64_t padded_channels_;
};

}  // namespace

std::unique_ptr<Kernel> create_depthwise(const Node& node, const Context& context, PackedWeights& packed) {
  const Conv& conv = node.as<FusedConv>()->conv;
  const Value* weights = node.inputs[1];
  if (conv.window.rank() > 2 || weights->dim(0) != conv.groups || weights->dim(-1) != 1) return nullptr;
  return std::make_unique<DepthwiseKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
