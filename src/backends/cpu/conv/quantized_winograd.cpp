// Winograd's method in integers. It is exact: the transforms of bytes fit int16, since they grow 100 times at most for
// inputs and 49 times for weights.
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/winograd_tiles.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/gemm/quantized_input.hpp"

namespace redpoll::cpu {
namespace {

using Input = QuantizedGemm::Input;

WinogradCosts costs_against(QuantizedMethod direct, const Microkernels& ukernels) {
  // Transformed weights count for more than the time to read them, and as much on any processor: those who quantize
  // care for memory too.
  const double per_weight = 16 / static_cast<double>(ukernels.lanes);
  // Against dot products the gain is small, so it must come from many tiles. Arm multiplies int16 at a quarter of the
  // rate.
  if (direct == QuantizedMethod::kU8S8) return {ukernels.lanes == 16 ? 0.5 : 0.25, 0.25 * per_weight, 2 * per_weight};
  return direct == QuantizedMethod::kS16 ? WinogradCosts{1, 0.5 * per_weight, 0.75 * per_weight}
                                         : WinogradCosts{0.72, 0.25 * per_weight, 0.75 * per_weight};
}

// The weights less their zero points, as floats.
class Filters {
 public:
  Filters(const Node& node, const Microkernels& ukernels)
      : ukernels_(ukernels),
        stored_(*node.inputs[Input::kWeights]->constant),
        zeros_(TensorRef(*node.inputs[Input::kWeightZero]->constant).to_vector<int64_t>()) {}

  int64_t count() const { return stored_.shape[0]; }
  int64_t channels() const { return stored_.shape[3]; }
  int64_t depth() const { return 9 * channels(); }

  void read(int64_t filter, float* weights) const {
    ukernels_.center_to_floats(stored_.dtype, stored_.address(filter * depth()),
                               static_cast<int>(zeros_[zeros_.size() > 1 ? filter : 0]), weights, depth());
  }

  // No sum passes this. A centered byte lies in a range of 255 around 0, so either the positive weights or the negative
  // ones bound it.
  double greatest_sum() const {
    std::vector<float> weights(depth());
    float heaviest = 0;
    for (int64_t filter = 0; filter < count(); ++filter) {
      read(filter, weights.data());
      float sum = 0;
      float magnitude = 0;
      ukernels_.reduce_rows(ReduceKind::kSum, weights.data(), depth(), &sum, 1);
      ukernels_.unary({UnaryKind::kAbs}, weights.data(), weights.data(), depth());
      ukernels_.reduce_rows(ReduceKind::kSum, weights.data(), depth(), &magnitude, 1);
      heaviest = std::max(heaviest, (magnitude + std::abs(sum)) / 2);  // Exact wherever it is near a limit.
    }
    return 255.0 * heaviest;
  }

 private:
  const Microkernels& ukernels_;
  TensorRef stored_;
  std::vector<int64_t> zeros_;
};

std::shared_ptr<const Word> transform_filters(const Filters& filters, int size, const Context& context) {
  const Microkernels& ukernels = context.ukernels;
  const int64_t pairs = filters.channels() / 2;
  std::shared_ptr<Word> packed =
      context.allocate<Word>(packed_words(ukernels, pairs * (size + 2) * (size + 2), filters.count()));
  const std::shared_ptr<float> panel = context.allocate<float>(ukernels.nr * filters.depth());
  const FilterTransform transform(size, filters.channels(), true, context);
  Word* next = packed.get();
  for (int64_t first = 0; first < filters.count(); first += ukernels.nr) {
    const int64_t columns = std::min(ukernels.nr, filters.count() - first);
    for (int64_t i = 0; i < columns; ++i) filters.read(first + i, panel.get() + i * filters.depth());
    transform(panel.get(), columns, [&](const float* matrix, int64_t width) {
      ukernels.pair_rows(DType::kInt16, matrix, pairs, width, std::exchange(next, next + pairs * width));
    });
  }
  return packed;
}

class QuantizedWinogradKernel final : public Kernel {
 public:
  QuantizedWinogradKernel(const Node& node, const Filters& filters, int size, Context context)
      : op_(std::static_pointer_cast<const QuantizedGemm>(node.op)),
        size_(size),
        context_(std::move(context)),
        input_(
            context_.ukernels,
            QuantizedWeights::of(*op_, constant_extents(node.inputs[Input::kWeights]->shape()), QuantizedMethod::kS16),
            node.inputs[Input::kX]->dtype()),
        weights_(transform_filters(filters, size, context_)),
        no_bias_(context_.ukernels.nr) {}

  bool reads(size_t input) const override { return input != Input::kWeights; }

  Task prepare(const Call& call) const override {
    const Extents& out = call.output().shape;
    const PaddedImage image = input_.image_of(Window({1, 1}), call.input(Input::kX).shape, call.dims);
    const WinogradTiles tiles(size_, op_->conv->window, image.shape(), out, call.dims, context_);
    return {[this, &call, image, tiles](std::byte* scratch) { execute(call, image, tiles, as_words(scratch)); },
            (Requantizer::scratch_size(out) + input_.scratch_size(image) + tiles.scratch_size()) * kWordBytes,
            size_ == 4 ? "winograd 4" : "winograd 2", 0, convolution_operations(out, call.input(Input::kWeights))};
  }

 private:
  void execute(const Call& call, const PaddedImage& image, const WinogradTiles& tiles, Word* scratch) const {
    const Microkernels& ukernels = context_.ukernels;
    const Extents& out = call.output().shape;
    const Requantizer requantizer(op_->epilogue, call, call.output(), scratch);
    scratch += Requantizer::scratch_size(out);
    const Word* words = input_.read(image, call.input(Input::kX).data, input_zero(call), scratch, context_.threads);
    const auto multiply = [&](const Panel& panel, Word* products) {
      ukernels.gemm_s16(panel, {products, ukernels.nr, DType::kInt32, no_bias_.data()});
    };
    const auto output = [&](const WinogradTile& tile, const Word* rows, int64_t stride, int64_t pixel, int64_t filter) {
      ukernels.winograd_pairs_output(tile, rows, stride, requantizer.at(pixel * out.back() + filter, filter));
    };
    tiles.run(
        words, weights_.get(),
        {ukernels.winograd_pairs_input, multiply, output, requantizer.later(), call.output().as<float>(), out.back()},
        scratch + input_.scratch_size(image));
  }

  std::shared_ptr<const QuantizedGemm> op_;
  int size_;
  Context context_;
  QuantizedInput input_;
  std::shared_ptr<const Word> weights_;
  std::vector<std::int32_t> no_bias_;
};

}  // namespace

std::unique_ptr<Kernel> create_quantized_winograd(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const Microkernels& ukernels = context.ukernels;
  const QuantizedGemm& op = *node.as<QuantizedGemm>();
  const Value* weights = node.inputs[Input::kWeights];
  const DType dtype = node.inputs[Input::kX]->dtype();
  if (ukernels.winograd_pairs_input == nullptr || !op.conv || !suits_winograd(*op.conv) ||
      op.conv->window.rank() != 2 || size_of(dtype) > 1 || !weights->constant ||
      !node.inputs[Input::kWeightZero]->constant || weights->dim(-1).constant() % 2 != 0)
    return nullptr;
  const QuantizedMethod direct = choose_method(op, node.inputs, dtype, ukernels);
  const WinogradCosts costs = costs_against(direct, ukernels);
  int size = best_tile_size(weights, node.output(), costs, 4, ukernels);
  if (size == 0) return nullptr;
  const Filters filters(node, ukernels);
  const double greatest = filters.greatest_sum();
  while (size > 0 && greatest > static_cast<double>(exact_winograd_sum(size)))
    size = best_tile_size(weights, node.output(), costs, size - 2, ukernels);
  return size > 0 ? std::make_unique<QuantizedWinogradKernel>(node, filters, size, context) : nullptr;
}

}  // namespace redpoll::cpu
