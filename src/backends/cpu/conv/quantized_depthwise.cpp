#include "backends/cpu/conv/quantized_depthwise.hpp"

#include "backends/cpu/conv/bands.hpp"
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/gemm/requantizer.hpp"

namespace redpoll::cpu {

QuantizedTaps::QuantizedTaps(const Value* stored, const Value* zeros, const Context& context) {
  const TensorRef weights(*stored->constant);
  const std::vector<int64_t> offsets = TensorRef(*zeros->constant).to_vector<int64_t>();
  const int64_t channels = weights.shape[0];
  const int64_t taps = weights.shape.product(1, weights.rank());
  const int64_t line = round_up(channels, context.ukernels.lanes);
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

using Input = QuantizedGemm::Input;

class QuantizedDepthwiseKernel final : public Kernel {
 public:
  QuantizedDepthwiseKernel(const Node& node, Context context, QuantizedTaps taps)
      : op_(std::static_pointer_cast<const QuantizedGemm>(node.op)),
        context_(std::move(context)),
        taps_(std::move(taps)) {}

  bool reads(size_t input) const override { return input != Input::kWeights; }

  Task prepare(const Call& call) const override {
    const Extents& out = call.output().shape;
    const Bands bands(Sliding(op_->conv->window, call.dims, call.input(0).shape, out), context_.threads);
    return {[this, &call, bands](std::byte* scratch) { execute(call, bands, as_words(scratch)); },
            (Requantizer::scratch_size(out) + bands.scratch_size()) * kFloatBytes, "depthwise",
            convolution_operations(out, call.input(Input::kWeights))};
  }

 private:
  void execute(const Call& call, const Bands& bands, Word* scratch) const {
    const Microkernels& ukernels = context_.ukernels;
    const TensorRef& in = call.input(Input::kX);
    const int64_t channels = in.shape.back();
    const int zero = input_zero(call);
    const Requantizer requantizer(op_->epilogue, call, call.output(), scratch);
    const bool is_direct = requantizer.at(0, 0).is_plain() && requantizer.at(0, 0).gives_bytes();
    bands.run(
        reinterpret_cast<float*>(scratch + Requantizer::scratch_size(call.output().shape)),
        [&](const Bands::Band& band) {
          in_pieces(band.count * channels, 1, [&](int64_t first, int64_t count) {
            ukernels.center_to_floats(in.dtype, in.address(band.first * channels + first), zero, band.pixels + first,
                                      count);
          });
        },
        [&](const Sliding::Piece& piece, const Bands::Band& band) {
          if (!is_direct) return ukernels.depthwise(piece.row, taps_.weights(piece), taps_.no_bias(), {});
          ukernels.depthwise_to_bytes(piece.row, taps_.weights(piece),
                                      requantizer.at(band.first * channels + (piece.row.output - band.pixels), 0));
        },
        [&](const Bands::Band& band) {
          if (is_direct) return;
          in_pieces(band.count, channels + 8, [&](int64_t first, int64_t count) {
            ukernels.requantize(band.pixels + first * channels, count, channels,
                                requantizer.at((band.first + first) * channels, 0));
          });
          const int64_t offset = band.first * channels;
          if (requantizer.later())
            requantizer.later()(ukernels,
                                {call.output().as<float>() + offset, channels, band.count, channels, offset, 0});
        });
  }

  std::shared_ptr<const QuantizedGemm> op_;
  Context context_;
  QuantizedTaps taps_;
};

}  // namespace

std::unique_ptr<Kernel> create_quantized_depthwise(const Node& node, const Context& context,
                                                   PackedWeights& /*packed*/) {
  const std::optional<Conv>& conv = node.as<QuantizedGemm>()->conv;
  const Value* stored = node.inputs[Input::kWeights];
  const Value* zeros = node.inputs[Input::kWeightZero];
  if (!conv || conv->window.rank() > 2 || !is_depthwise(*conv, stored) || !stored->constant || !zeros->constant)
    return nullptr;
  QuantizedTaps taps(stored, zeros, context);
  if (!taps.is_exact_for(node.inputs[Input::kX]->dtype())) return nullptr;
  return std::make_unique<QuantizedDepthwiseKernel>(node, context, std::move(taps));
}

}  // namespace redpoll::cpu
