// Convolutions whose groups have too few filters to fill a vector along N.
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/padded_image.hpp"
#include "backends/cpu/conv/sliding.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// From [filters, taps..., size] to what Microkernels::grouped takes.
Weights<> pack_small_groups(const Value* value, const Context& context, PackedWeights& shared) {
  const Extents shape = constant_extents(value->shape());
  const int64_t size = shape.back();
  const int64_t taps = shape.product(1, shape.size() - 1);
  const int64_t padded = round_up(shape[0], context.ukernels.lanes);
  const auto pack = [=](const float* source, float* packed) {
    for (int64_t row = 0; row < taps * size; ++row) {
      for (int64_t c = 0; c < padded; ++c)
        *packed++ = c < shape[0] ? source[((c ^ row % size) * taps + row / size) * size + c % size] : 0;
    }
  };
  return {value, "small groups", taps * size * padded, pack, context, shared};
}

// As in ResNeXt. A vector holds several groups.
class SmallGroupsKernel final : public Kernel {
 public:
  SmallGroupsKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const FusedConv>(node.op)),
        context_(std::move(context)),
        weights_(pack_small_groups(node.inputs[1], context_, shared)) {}

  bool reads(size_t input) const override { return input != 1 || !weights_.is_constant(); }

  Task prepare(const Call& call) const override {
    const Sliding sliding(op_->conv.window, call.dims, call.input(0).shape, call.output().shape);
    return {[this, &call, sliding](std::byte* scratch) { execute(call, sliding, as_floats(scratch)); },
            (weights_.scratch_size() + scratch_floats(sliding.channels())) * kFloatBytes, "small groups",
            convolution_operations(call.output().shape, call.input(1))};
  }

 private:
  void execute(const Call& call, const Sliding& sliding, float* scratch) const {
    const Microkernels& ukernels = context_.ukernels;
    const int64_t channels = sliding.channels();
    const int64_t padded = round_up(channels, ukernels.lanes);
    const int64_t size = call.input(1).shape.back();
    const FloatEpilogue epilogue = FloatEpilogue::bind(op_->epilogue, call, 0, stages::kDepthwise);
    const float* const weights = weights_.get(call.input(1), scratch);
    const float* const bias = epilogue.padded_bias(channels, padded, scratch + weights_.scratch_size());
    auto* const output = call.output().as<float>();
    sliding.run(context_.threads, call.input(0).as<float>(), output, [&](const Sliding::Piece& piece) {
      const WindowRow& row = piece.row;
      ukernels.grouped(row, size, weights + piece.first_tap * row.taps * size * padded, bias, epilogue.bounds);
      if (epilogue.later)
        epilogue.later(ukernels,
                       {piece.results(), channels, row.last - row.first, channels, piece.results() - output, 0});
    });
  }

  std::shared_ptr<const FusedConv> op_;
  Context context_;
  Weights<> weights_;
};

// As in the last layer of a decoder. The vectors lie along K, and the filters are read as they are.
Task prepare_thin_conv(const FusedConv& op, const Context& context, const Call& call) {
  const Window& window = op.conv.window;
  const PaddedImage image(call.input(0).shape, call.dims(window.pad_begin), call.dims(window.pad_end));
  Gemm::Geometry geometry = geometry_of(op, image.shape(), call);
  geometry.splits_k = Gemm::SplitsK::kNever;
  geometry.mr = 4;
  const auto execute = [&op, &context, &call, image,
                        gemm = Gemm(context.ukernels, geometry, context.threads)](std::byte* scratch) {
    const TensorRef& filters = call.input(1);
    const Gemm::Operands operands{image.get(call.input(0).as<float>(), as_floats(scratch), context.threads), nullptr,
                                  call.output().as<float>() + op.first_channel,
                                  FloatEpilogue::bind(op.epilogue, call, 0, stages::kThin)};
    gemm.run(operands, 0, gemm.rows(), [&](Panel panel, const Gemm::Place& place) {
      panel.weights = filters.as<float>() + place.column * panel.taps * panel.k;
      context.ukernels.gemm_thin(panel, gemm.tile_epilogue(operands, place));
    });
  };
  return {execute, image.scratch_size() * kFloatBytes, "thin",
          convolution_operations(call.output().shape, call.input(1))};
}

}  // namespace

std::unique_ptr<Kernel> create_small_groups(const Node& node, const Context& context, PackedWeights& packed) {
  const Conv& conv = node.as<FusedConv>()->conv;
  const int64_t size = node.inputs[1]->dim(-1).constant();
  const bool is_covered = conv.groups > 1 && conv.window.rank() <= 3 && node.inputs[1]->dim(0) == conv.groups * size &&
                          (size == 2 || size == 4 || size == 8) && size < context.ukernels.lanes;
  return is_covered ? std::make_unique<SmallGroupsKernel>(node, context, packed) : nullptr;
}

std::unique_ptr<Kernel> create_thin_conv(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const int64_t lanes = context.ukernels.lanes;
  const int64_t filters = node.inputs[1]->dim(0).constant() / node.as<FusedConv>()->conv.groups;
  const bool is_covered = filters <= kMaxThinColumns && node.inputs[1]->dim(-1).constant() >= lanes;
  return is_covered ? simple_kernel(node, context, prepare_thin_conv) : nullptr;
}

}  // namespace redpoll::cpu
