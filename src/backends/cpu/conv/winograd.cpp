// Winograd's method in floats.
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/winograd_tiles.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// Weights come from memory at about a float in a cycle, and half of that hides behind arithmetic.
constexpr WinogradCosts kAgainstFloats{1, 1, 1};
constexpr WinogradCosts kAgainstBFloats{0.5, 0.5, 1};

Weights<> transform_filters(const Value* value, int size, const Context& context, PackedWeights& shared) {
  const int64_t filters = value->dim(0).constant();
  const int64_t width = value->dim(-1).constant();
  const int64_t planes = value->rank() == 5 ? value->dim(1).constant() : 1;
  const int64_t channels = planes * width;
  const auto pack = [=](const float* source, float* packed) {
    const FilterTransform transform(size, channels, false, context);
    const std::shared_ptr<float> stacked =
        planes > 1 ? context.allocate<float>(context.ukernels.nr * 9 * channels) : nullptr;
    for (int64_t first = 0; first < filters; first += context.ukernels.nr) {
      const int64_t columns = std::min(context.ukernels.nr, filters - first);
      const float* const own = source + first * 9 * channels;
      if (stacked) {
        StridedCopy({columns, planes, 9, width}, {{9 * channels, 9 * width, width, 1}},
                    {{9 * channels, width, channels, 1}}, kFloatBytes)
            .run(own, stacked.get());
      }
      transform(stacked ? stacked.get() : own, columns,
                [&](const float* matrix, int64_t padded) { packed = std::copy_n(matrix, channels * padded, packed); });
    }
  };
  const int64_t floats = packed_words(context.ukernels, channels * (size + 2) * (size + 2), filters);
  return {value, text("Winograd tiles of {}", size), floats, pack, context, shared};
}

class WinogradKernel final : public Kernel {
 public:
  WinogradKernel(const Node& node, int size, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const FusedConv>(node.op)),
        size_(size),
        context_(std::move(context)),
        weights_(transform_filters(node.inputs[1], size, context_, shared)) {}

  bool reads(size_t input) const override { return input != 1; }

  Task prepare(const Call& call) const override {
    Extents result = call.output().shape;
    result.back() = call.input(1).shape[0];
    const WinogradTiles tiles(size_, op_->conv.window, call.input(0).shape, result, call.dims, context_);
    return {[this, &call, tiles](std::byte* scratch) { execute(call, tiles, as_words(scratch)); },
            tiles.scratch_size() * kWordBytes, size_ == 4 ? "winograd 4" : "winograd 2",
            convolution_operations(result, call.input(1))};
  }

 private:
  void execute(const Call& call, const WinogradTiles& tiles, Word* scratch) const {
    const Microkernels& ukernels = context_.ukernels;
    const FloatEpilogue epilogue = FloatEpilogue::bind(op_->epilogue, call);
    float* const c = call.output().as<float>() + op_->first_channel;
    const int64_t channels = call.output().shape.back();
    const auto multiply = [&](const Panel& panel, Word* products) {
      ukernels.gemm_f32(panel, {reinterpret_cast<float*>(products), ukernels.nr});
    };
    const auto output = [&](const WinogradTile& tile, const Word* rows, int64_t stride, int64_t pixel, int64_t filter) {
      const int64_t corner = pixel * channels + filter;
      ukernels.winograd_output(tile, rows, stride, epilogue.tile(c + corner, channels, corner, filter));
    };
    tiles.run(call.input(0).as<Word>(), as_words(weights_.get()),
              {ukernels.winograd_input, multiply, output, epilogue.later, c, channels}, scratch);
  }

  std::shared_ptr<const FusedConv> op_;
  int size_;
  Context context_;
  Weights<> weights_;
};

}  // namespace

std::unique_ptr<Kernel> create_winograd(const Node& node, const Context& context, PackedWeights& packed) {
  if (!suits_winograd(node.as<FusedConv>()->conv) || !node.inputs[1]->constant) return nullptr;
  const int size = best_tile_size(node.inputs[1], node.output(),
                                  context.uses_bfloats ? kAgainstBFloats : kAgainstFloats, 4, context.ukernels);
  return size > 0 ? std::make_unique<WinogradKernel>(node, size, context, packed) : nullptr;
}

}  // namespace redpoll::cpu
