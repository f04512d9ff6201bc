// A few products of bytes add up exactly in float32, so this is the float kernel between two conversions.
#include "backends/cpu/bands.hpp"
#include "backends/cpu/conv.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/depthwise.hpp"
#include "backends/cpu/rescaling.hpp"

namespace redpoll::cpu {
namespace {

using Input = IntegerProduct::Input;

class IntegerDepthwiseKernel final : public Kernel {
 public:
  IntegerDepthwiseKernel(const Node& node, Context context, Tensor taps)
      : op_(std::static_pointer_cast<const IntegerProduct>(node.op)),
        context_(std::move(context)),
        taps_(std::move(taps)) {}

  bool reads(size_t input) const override { return input != Input::kWeights; }

  Task prepare(const Call& call) const override {
    const Bands bands(Sliding(op_->conv->window, call.dims, call.input(0).shape, call.output().shape),
                      context_.threads);
    return {[this, &call, bands](std::byte* scratch) { execute(call, bands, as_floats(scratch)); },
            (Rescaling::scratch_size(call) + bands.scratch_size()) * kFloatBytes, "depthwise",
            convolution_operations(call.output(), call.input(Input::kWeights))};
  }

 private:
  void execute(const Call& call, const Bands& bands, float* scratch) const {
    const Kernels& kernels = context_.kernels;
    const TensorRef& in = call.input(Input::kX);
    const int64_t channels = in.shape.back();
    const int64_t line = taps_.shape()[1];
    const float* no_bias = taps_.values<float>().data();
    const auto zero = static_cast<int>(call.input(Input::kXZero).get<int64_t>(0));
    const Rescaling rescaling(*op_, call, scratch);
    bands.run(
        scratch + Rescaling::scratch_size(call),
        [&](int64_t pixel, int64_t count, float* target) {
          kernels.center_to_floats(in.dtype, in.address(pixel * channels), zero, target, count * channels);
        },
        [&](const Sliding::Piece& piece) {
          kernels.depthwise(piece.row, no_bias + (1 + piece.first_tap * piece.row.taps) * line, no_bias, {});
        },
        [&](int64_t pixel, int64_t count, const float* sums) {
          kernels.rescale(sums, count, channels, rescaling.at(pixel * channels, 0));
          if (rescaling.second_pass() == nullptr) return;
          float* results = call.output().as<float>() + pixel * channels;
          kernels.unary(*rescaling.second_pass(), results, results, count * channels);
        });
  }

  std::shared_ptr<const IntegerProduct> op_;
  Context context_;
  Tensor taps_;  // A row of zeros, then a row for each tap.
};

}  // namespace

std::unique_ptr<Kernel> create_integer_depthwise(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const std::optional<Conv>& conv = node.as<IntegerProduct>()->conv;
  const Value* stored = node.inputs[Input::kWeights];
  const Value* zero = node.inputs[Input::kWeightZero];
  if (!conv || !is_depthwise(*conv, stored) || !stored->constant || !zero->constant) return nullptr;

  const TensorRef weights(*stored->constant);
  const TensorRef zeros(*zero->constant);
  const int64_t taps = conv->window.size.product();
  const int64_t line = round_up(conv->groups, context.kernels.lanes);
  const int64_t exact_limit = int64_t{1} << (24 - bits_of(node.inputs[Input::kX]->dtype()));
  Tensor packed = context.memory.tensor(DType::kFloat32, {1 + taps, line});
  std::ranges::fill(packed.values<float>(), 0.0F);
  std::vector<int64_t> filter(taps);
  for (int64_t channel = 0; channel < conv->groups; ++channel) {
    widen(weights.dtype, weights.data, channel * taps, 1, taps, filter.data());
    const auto offset = zeros.get<int64_t>(channel % zeros.count());
    float* column = packed.values<float>().data() + channel;
    int64_t total = 0;
    for (const int64_t weight : filter) {
      *(column += line) = static_cast<float>(weight - offset);
      total += std::abs(weight - offset);
    }
    if (total > exact_limit) return nullptr;
  }
  return std::make_unique<IntegerDepthwiseKernel>(node, context, std::move(packed));
}

}  // namespace redpoll::cpu
