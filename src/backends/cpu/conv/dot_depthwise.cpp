#include "backends/cpu/conv/dot_depthwise.hpp"

#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/gemm/quantized_weights.hpp"
#include "passes/quantized.hpp"

namespace redpoll::cpu {

bool DotDepthwise::suits(const QuantizedGemm& op, std::span<Value* const> inputs, const Microkernels& ukernels) {
  // Every column under a window is interleaved, whether or not a tap reads it.
  constexpr int64_t kMaxSpan = 64;
  const Value* weights = inputs[QuantizedGemm::kWeights];
  if (ukernels.depthwise_u8s8 == nullptr || !op.conv || op.conv->window.rank() != 2) return false;
  const Window& window = op.conv->window;
  return is_depthwise(*op.conv, weights) && op.conv->groups % kWordBytes == 0 && window.size[0] <= kMaxSpan &&
         window.span(1) <= kMaxSpan && window.stride[1] <= kMaxSpan && is_byte(inputs[QuantizedGemm::kXZero]) &&
         weights->constant && fits_int8(weights, inputs[QuantizedGemm::kWeightZero]) &&
         op.epilogue.fits(stages::kDepthwiseToBytes);
}

DotDepthwise::DotDepthwise(const QuantizedGemm& op, std::span<Value* const> inputs, const Context& context)
    : ukernels_(context.ukernels),
      dtype_(inputs[QuantizedGemm::kXZero]->dtype()),
      channels_(op.conv->groups),
      rows_(op.conv->window.size[0]),
      along_{.taps = op.conv->window.size[1],
             .stride = op.conv->window.stride[1],
             .dilation = op.conv->window.dilation[1]},
      sums_(context.allocate<std::int32_t>(channels_)) {
  const int64_t line = round_up(channels_, ukernels_.lanes);
  const int64_t taps = along_.taps;
  const int64_t words = div_up(rows_, kWordBytes) * taps * line;
  weights_ = context.allocate<Word>(words);
  std::fill_n(weights_.get(), words, Word{});
  std::fill_n(sums_.get(), channels_, 0);
  const TensorRef stored(*inputs[QuantizedGemm::kWeights]->constant);
  const std::byte flip{static_cast<std::uint8_t>(stored.dtype == DType::kUInt8 ? 0x80 : 0)};
  for (int64_t y = 0; y < rows_; ++y) {
    for (int64_t x = 0; x < taps; ++x) {
      const std::byte* source = stored.address(y * taps + x);
      Word* const target = weights_.get() + (y / kWordBytes * taps + x) * line;
      std::int32_t* const sums = sums_.get();
      for (int64_t channel = 0, count = channels_, step = rows_ * taps; channel < count; ++channel) {
        const std::byte weight = source[channel * step] ^ flip;
        target[channel].bytes[y % kWordBytes] = weight;
        sums[channel] += static_cast<std::int8_t>(weight);
      }
    }
  }
}

// Their interleaved columns should stay in the first-level cache, but those at either end are interleaved twice.
int64_t DotDepthwise::pixels_at_once() const {
  constexpr int64_t kBufferWords = 6144;
  constexpr int64_t kMinPixels = 16;
  return std::max(kMinPixels, round_up(kBufferWords / (div_up(rows_, kWordBytes) * along_.stride * channels_), 2));
}

int64_t DotDepthwise::words_per_thread() const {
  return scratch_words(div_up(rows_, kWordBytes) * DotWindow::columns(along_, pixels_at_once()) * channels_ +
                       ukernels_.lanes);
}

void DotDepthwise::correct(Requantizer& requantizer, int zero) const {
  requantizer.subtract(zero_as(ukernels_.quad_type, dtype_, zero), sums_.get());
}

void DotDepthwise::operator()(const Sliding::Piece& piece, int zero, const Requantizer& requantizer,
                              Word* scratch) const {
  const DotWindow window{weights_.get(),
                         rows_,
                         piece.first_tap,
                         static_cast<std::uint8_t>(zero),
                         static_cast<std::uint8_t>(dtype_ != ukernels_.quad_type ? 0x80 : 0),
                         scratch};
  const Requantization requantization = requantizer.into(piece.row.output, 0);
  const int64_t step = pixels_at_once();
  for (WindowRow row = piece.row; row.first < piece.row.last; row.first = row.last) {
    row.last = std::min(row.first + step, piece.row.last);
    ukernels_.depthwise_u8s8(row, window, requantization);
  }
}

namespace {

class DotDepthwiseKernel final : public Kernel {
 public:
  DotDepthwiseKernel(const Node& node, Context context)
      : op_(std::static_pointer_cast<const QuantizedGemm>(node.op)),
        context_(std::move(context)),
        filter_(*op_, node.inputs, context_) {}

  bool reads(size_t input) const override { return input != QuantizedGemm::kWeights; }

  Task prepare(const Call& call) const override {
    const Extents& out = call.output().shape;
    const Sliding sliding = Sliding(op_->conv->window, call.dims, call.input(0).shape, out).in_words();
    const int64_t buffers = context_.threads.count() * filter_.words_per_thread();
    const auto execute = [this, &call, sliding, buffers](std::byte* scratch) {
      const int zero = input_zero(call);
      Requantizer requantizer(op_->epilogue, call, call.output(), as_words(scratch) + buffers);
      filter_.correct(requantizer, zero);
      sliding.run(context_.threads, static_cast<const float*>(call.input(0).data),
                  static_cast<float*>(call.output().data), [&](const Sliding::Piece& piece) {
                    filter_(piece, zero, requantizer, as_words(scratch) + piece.thread * filter_.words_per_thread());
                  });
    };
    return {execute, (buffers + Requantizer::scratch_size(out)) * kWordBytes, "depthwise bytes", 0,
            convolution_operations(out, call.input(QuantizedGemm::kWeights))};
  }

 private:
  std::shared_ptr<const QuantizedGemm> op_;
  Context context_;
  DotDepthwise filter_;
};

}  // namespace

std::unique_ptr<Kernel> create_dot_depthwise(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  if (!is_byte(node.output()) || !DotDepthwise::suits(*node.as<QuantizedGemm>(), node.inputs, context.ukernels))
    return nullptr;
  return std::make_unique<DotDepthwiseKernel>(node, context);
}

}  // namespace redpoll::cpu
