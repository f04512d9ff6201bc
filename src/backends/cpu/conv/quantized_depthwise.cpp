#include "backends/cpu/conv/quantized_depthwise.hpp"

#include "backends/cpu/conv/bands.hpp"
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/gemm/requantizer.hpp"

namespace redpoll::cpu {

IntegerTaps::IntegerTaps(const Value* stored, const Value* zeros, const Context& context) {
  const TensorRef weights(*stored->constant);
  const std::vector<int64_t> offsets = TensorRef(*zeros->constant).to_vector<int64_t>();
  const int64_t channels = weights.shape[0];
  const int64_t taps = weights.shape.product(1, weights.rank());
  const int64_t line = round_up(channels, context.kernels.lanes);
  rows_ = context.memory.tensor(DType::kFloat32, {1 + taps, line});
  std::ranges::fill(rows_.values<float>(), 0.0F);
  std::vector<int64_t> filter(taps);
  for (int64_t channel = 0; channel < channels; ++channel) {
    widen(weights.dtype, weights.data, channel * taps, 1, taps, filter.data());
    const int64_t offset = offsets[offsets.size() > 1 ? channel : 0];
    float* column = rows_.values<float>().data() + channel;
    int64_t total = 0;
    for (const int64_t weight : filter) {
      *(column += line) = static_cast<float>(weight - offset);
      total += std::abs(weight - offset);
    }
    heaviest_ = std::max(heaviest_, total);
  }
}

namespace {

using Input = IntegerProduct::Input;

class IntegerDepthwiseKernel final : public Kernel {
 public:
  IntegerDepthwiseKernel(const Node& node, Context context, IntegerTaps taps)
      : op_(std::static_pointer_cast<const IntegerProduct>(node.op)),
        context_(std::move(context)),
        taps_(std::move(taps)) {}

  bool reads(size_t input) const override { return input != Input::kWeights; }

  Task prepare(const Call& call) const override {
    const Extents& out = call.output().shape;
    const Bands bands(Sliding(op_->conv->window, call.dims, call.input(0).shape, out), context_.threads);
    return {[this, &call, bands](std::byte* scratch) { execute(call, bands, as_floats(scratch)); },
            (Rescaling::scratch_size(out) + bands.scratch_size()) * kFloatBytes, "depthwise",
            convolution_operations(out, call.input(Input::kWeights))};
  }

 private:
  void execute(const Call& call, const Bands& bands, float* scratch) const {
    const Kernels& kernels = context_.kernels;
    const TensorRef& in = call.input(Input::kX);
    const int64_t channels = in.shape.back();
    const int zero = input_zero(call);
    const Rescaling rescaling(*op_, call, call.output(), scratch);
    const bool is_direct = rescaling.at(0, 0).is_plain() && rescaling.at(0, 0).gives_bytes();
    bands.run(
        scratch + Rescaling::scratch_size(call.output().shape),
        [&](const Bands::Band& band) {
          kernels.center_to_floats(in.dtype, in.address(band.first * channels), zero, band.pixels,
                                   band.count * channels);
        },
        [&](const Sliding::Piece& piece, const Bands::Band& band) {
          if (!is_direct) return kernels.depthwise(piece.row, taps_.weights(piece), taps_.no_bias(), {});
          kernels.depthwise_to_bytes(piece.row, taps_.weights(piece),
                                     rescaling.at(band.first * channels + (piece.row.output - band.pixels), 0));
        },
        [&](const Bands::Band& band) {
          if (is_direct) return;
          kernels.rescale(band.pixels, band.count, channels, rescaling.at(band.first * channels, 0));
          if (rescaling.second_pass() == nullptr) return;
          float* results = call.output().as<float>() + band.first * channels;
          kernels.unary(*rescaling.second_pass(), results, results, band.count * channels);
        });
  }

  std::shared_ptr<const IntegerProduct> op_;
  Context context_;
  IntegerTaps taps_;
};

}  // namespace

std::unique_ptr<Kernel> create_integer_depthwise(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const std::optional<Conv>& conv = node.as<IntegerProduct>()->conv;
  const Value* stored = node.inputs[Input::kWeights];
  const Value* zeros = node.inputs[Input::kWeightZero];
  if (!conv || !is_depthwise(*conv, stored) || !stored->constant || !zeros->constant) return nullptr;
  IntegerTaps taps(stored, zeros, context);
  if (!taps.is_exact_for(node.inputs[Input::kX]->dtype())) return nullptr;
  return std::make_unique<IntegerDepthwiseKernel>(node, context, std::move(taps));
}

}  // namespace redpoll::cpu
