
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/creators.hpp"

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
            packed_words(context_.ukernels, in.back(), out.back()) * kFloatBytes, "direct",
            convolution_operations(call.output().shape, call.input(1))};
  }

 private:
  void execute(const Call& call, const Gemm& gemm, float* scaled) const {
    const Microkernels& ukernels = context_.ukernels;

    const TensorRef& gates = call.input(op_->factors);
    const int64_t channels = call.input(0).shape.back();
    const int64_t filters = call.output().shape.back();
    for (int64_t image = 0; image < call.output().shape[0]; ++image) {
      const float* const factors = gates.as<float>() + (gates.count() > channels ? image * channels : 0);
      for (int64_t first = 0; first < filters; first += ukernels.nr) {
        ukernels.scale_rows(weights_.get() + first * channels, factors, channels,
                            std::min(ukernels.nr, round_up(filters - first, ukernels.lanes)),
                            scaled + first * channels);
      }
      const int64_t pixel = image * gemm.rows();
      gemm.run({call.input(0).as<float>() + pixel * channels, scaled, call.output().as<float>() + pixel * filters,
                FloatEpilogue::bind(op_->conv.epilogue, call, pixel * filters)});
    }
  }

  std::shared_ptr<const GatedConv> op_;
  Context context_;
  Weights<> weights_;
};

}  // namespace

std::unique_ptr<Kernel> create_gated_conv(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<GatedConvKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
