#include "backends/cpu/conv/depthwise.hpp"

#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {

bool is_depthwise(const Conv& conv, const Value* weights) {
  return conv.window.rank() <= 3 && weights->dim(0) == conv.groups && weights->dim(-1) == 1;
}

Weights<> pack_taps(const Value* value, const Context& context, PackedWeights& shared) {
  const Extents shape = constant_extents(value->shape());
  const int64_t channels = shape[0];
  const int64_t taps = shape.product() / channels;
  const int64_t padded = round_up(channels, context.ukernels.lanes);
  const auto pack = [=, &ukernels = context.ukernels](const float* source, float* packed) {
    std::fill_n(packed, taps * padded, 0.0F);
    ukernels.transpose(source, taps, packed, padded, taps, channels);
  };
  return {value, "depthwise taps", taps * padded, pack, context, shared};
}

Depthwise::Depthwise(const Microkernels& ukernels, const Epilogue& epilogue, const float* weights, const Call& call,
                     float* scratch)
    : ukernels_(ukernels),
      epilogue_(FloatEpilogue::bind(epilogue, call, 0, stages::kDepthwise)),
      weights_(weights),
      padded_channels_(round_up(call.input(1).shape[0], ukernels.lanes)),
      bias_(epilogue_.padded_bias(call.input(1).shape[0], padded_channels_, scratch)) {}

void Depthwise::operator()(const Sliding::Piece& piece, int64_t offset) const {
  const WindowRow& row = piece.row;
  if (piece.height > 1) {
    ukernels_.depthwise_stack(row, {piece.height, piece.first_tap}, weights_, bias_, epilogue_.bounds);
  } else {
    ukernels_.depthwise(row, weights_ + piece.first_tap * row.taps * padded_channels_, bias_, epilogue_.bounds);
  }
  if (epilogue_.later)
    epilogue_.later(ukernels_, {piece.results(), row.channels, piece.count() / row.channels, row.channels, offset, 0});
}

namespace {

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const FusedConv>(node.op)),
        context_(std::move(context)),
        weights_(pack_taps(node.inputs[1], context_, shared)) {}

  bool reads(size_t input) const override { return input != 1 || !weights_.is_constant(); }

  Task prepare(const Call& call) const override {
    const Sliding sliding =
        Sliding(op_->conv.window, call.dims, call.input(0).shape, call.output().shape).stacked(context_.ukernels);
    const auto execute = [this, &call, sliding](std::byte* scratch) {
      const Depthwise filter(context_.ukernels, op_->epilogue, weights_.get(call.input(1), as_floats(scratch)), call,
                             as_floats(scratch) + weights_.scratch_size());

      auto* output = call.output().as<float>();
      sliding.run(context_.threads, call.input(0).as<float>(), output,
                  [&](const Sliding::Piece& piece) { filter(piece, piece.results() - output); });
    };
    return {execute, (weights_.scratch_size() + scratch_floats(sliding.channels())) * kFloatBytes, "depthwise",
            convolution_operations(call.output().shape, call.input(1))};
  }

 private:
  std::shared_ptr<const FusedConv> op_;
  Context context_;
  Weights<> weights_;
};

}  // namespace

std::unique_ptr<Kernel> create_depthwise(const Node& node, const Context& context, PackedWeights& packed) {
  if (!is_depthwise(node.as<FusedConv>()->conv, node.inputs[1])) return nullptr;
  return std::make_unique<DepthwiseKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
