// A Bottleneck of bytes. The expansion leaves its results as the depthwise kernel takes them, which is as bytes where
// the processor has a dot product and otherwise as whole floats. The projection reads that kernel's bytes while they
// are hot.
#include "backends/cpu/conv/bands.hpp"
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/dot_depthwise.hpp"
#include "backends/cpu/conv/quantized_depthwise.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/gemm/quantized_input.hpp"

namespace redpoll::cpu {
namespace {

using Input = QuantizedGemm::Input;

// The expansion or the projection.
struct Dense {
  Dense(const Bottleneck::Stage& stage, const Node& node, const Context& context)
      : op(*stage.as<QuantizedGemm>()), input(describe(op, stage.inputs_within(node), context.ukernels)) {
    const std::span<Value* const> inputs = stage.inputs_within(node);
    packed = input.weights().pack(context, inputs[Input::kWeights], inputs[Input::kWeightZero]);
  }

  static QuantizedInput describe(const QuantizedGemm& op, std::span<Value* const> inputs,
                                 const Microkernels& ukernels) {
    const DType dtype = inputs[Input::kXZero]->dtype();
    const Extents shape = constant_extents(inputs[Input::kWeights]->shape());
    return {ukernels, QuantizedWeights::of(op, shape, choose_method(op, inputs, dtype, ukernels)), dtype};
  }

  Gemm gemm(const PaddedImage& image, const Extents& output) const {
    return input.gemm(geometry_of(*op.conv, image.shape(), output), Threads(1));
  }

  Requantizer requantizer(const Call& call, const TensorRef& out, Word* scratch) const {
    Requantizer result(op.epilogue, call, out, scratch);
    input.correct(result, input_zero(call), packed.get());
    return result;
  }

  const QuantizedGemm& op;
  QuantizedInput input;
  std::shared_ptr<const Word> packed;
};

class QuantizedBottleneckKernel final : public Kernel {
 public:
  QuantizedBottleneckKernel(const Node& node, Context context)
      : op_(std::static_pointer_cast<const Bottleneck>(node.op)), context_(std::move(context)) {
    const std::span<Value* const> inputs = op_->filter.inputs_within(node);
    if (DotDepthwise::suits(filter(), inputs, context_.ukernels)) {
      dots_.emplace(filter(), inputs, context_);
    } else {
      taps_.emplace(inputs[Input::kWeights], inputs[Input::kWeightZero], context_);
    }
    if (op_->expand) expand_.emplace(op_->expand, node, context_);
    if (op_->project) project_.emplace(op_->project, node, context_);
  }

  bool reads(size_t input) const override {
    return std::ranges::none_of(std::array{&op_->expand, &op_->filter, &op_->project},
                                [&](const auto* stage) { return *stage && stage->first + Input::kWeights == input; });
  }

  Task prepare(const Call& call) const override {
    const Extents expanded = call.dims(op_->expanded);
    const Extents filtered = call.dims(op_->filtered);
    const Extents& out = call.output().shape;
    checked_count(expanded);
    const auto operations = [&](const Bottleneck::Stage& stage, const Extents& result) {
      return stage ? convolution_operations(result, stage.call_within(call).input(Input::kWeights)) : 0;
    };
    const auto dtype_before = [&](const Bottleneck::Stage& stage) {
      return stage.call_within(call).input(Input::kXZero).dtype;
    };
    const Sliding sliding(filter().conv->window, call.dims, expanded, filtered);
    Prepared prepared{Bands(dots_ ? sliding.in_words() : sliding, context_.threads),
                      {dots_ ? dtype_before(op_->filter) : DType::kFloat32, expanded, nullptr},
                      project_ ? TensorRef(dtype_before(op_->project), filtered, nullptr) : TensorRef()};
    int64_t room =
        2 * Requantizer::scratch_size(filtered) + Requantizer::scratch_size(out) + prepared.bands.scratch_size();
    if (expand_) {
      prepared.image = expand_->input.image_of(expand_->op.conv->window, call.input(0).shape, call.dims);
      if (expanded.product() > 0) prepared.expand.emplace(expand_->gemm(*prepared.image, expanded));
      room += expand_->input.scratch_size(*prepared.image);
    }
    if (project_) {
      const PaddedImage words = project_->input.image_of(project_->op.conv->window, filtered, call.dims);
      prepared.project.emplace(project_->gemm(words, out));
      prepared.row_words = project_->input.words_per_thread(*prepared.project);
    }
    if (prepared.expand)
      prepared.row_words = std::max(prepared.row_words, expand_->input.words_per_thread(*prepared.expand));
    if (dots_) prepared.row_words = std::max(prepared.row_words, dots_->words_per_thread());
    if (project_ && !project_->input.is_words())
      prepared.spare_words = scratch_words(prepared.bands.most_results() * project_->input.words_per_pixel());
    prepared.row_words += prepared.spare_words;
    room += context_.threads.count() * prepared.row_words;
    return {[this, &call, prepared](std::byte* scratch) { execute(call, prepared, as_words(scratch)); },
            room * kWordBytes, "integer bands", operations(op_->filter, filtered),
            operations(op_->expand, expanded) + operations(op_->project, out)};
  }

 private:
  struct Prepared {
    Bands bands;
    TensorRef expanded;  // These two have no elements.
    TensorRef filtered;
    std::optional<PaddedImage> image;
    std::optional<Gemm> expand;
    std::optional<Gemm> project;
    int64_t row_words = 0;    // What the stages need on each thread.
    int64_t spare_words = 0;  // The last of those, for a projection that must rewrite its bytes.
  };

  const QuantizedGemm& filter() const { return *op_->filter.as<QuantizedGemm>(); }

  void execute(const Call& call, const Prepared& prepared, Word* scratch) const {
    const Microkernels& ukernels = context_.ukernels;
    const TensorRef& in = call.input(0);
    const TensorRef& out = call.output();
    const int64_t channels = prepared.expanded.shape.back();
    const auto take_scratch = [&](int64_t room) { return std::exchange(scratch, scratch + room); };
    const int64_t column_words = Requantizer::scratch_size(prepared.expanded.shape);

    const int zero = input_zero(call);
    Word* const rows = take_scratch(context_.threads.count() * prepared.row_words);
    std::optional<Requantizer> expansion;
    const Word* words = nullptr;
    if (expand_) {
      expansion = expand_->requantizer(op_->expand.call_within(call), prepared.expanded, take_scratch(column_words));
      words = expand_->input.read(*prepared.image, in.data, zero,
                                  take_scratch(expand_->input.scratch_size(*prepared.image)), context_.threads);
    }
    const auto make = [&](const Bands::Band& band) {
      if (!expand_)
        return ukernels.center_to_floats(in.dtype, in.address(band.first * channels), zero, band.pixels,
                                         band.count * channels);
      prepared.expand->run(
          {words, expand_->packed.get()}, band.first, band.count, [&](const Panel& panel, const Gemm::Place& place) {
            Requantization whole = expansion->into(
                reinterpret_cast<std::byte*>(band.pixels) + place.offset * prepared.expanded.element_size(),
                place.column);
            whole.rounds = !dots_;
            expand_->input.multiply(*prepared.expand, panel, place, whole, zero,
                                    rows + band.thread * prepared.row_words);
          });
    };

    const int filter_zero = input_zero(op_->filter.call_within(call));
    Requantizer filtering(filter().epilogue, op_->filter.call_within(call), project_ ? prepared.filtered : out,
                          take_scratch(column_words));
    if (dots_) dots_->correct(filtering, filter_zero);
    const auto slide = [&](const Sliding::Piece& piece, const Bands::Band& band) {
      if (dots_) return (*dots_)(piece, filter_zero, filtering, rows + band.thread * prepared.row_words);
      std::byte* const bytes =
          project_ ? reinterpret_cast<std::byte*>(band.pixels) : out.address(band.first * channels);
      ukernels.depthwise_to_bytes(piece.row, taps_->weights(piece),
                                  filtering.into(bytes + (piece.row.output - band.pixels), 0));
    };

    std::optional<Requantizer> projection;
    if (project_) {
      projection = project_->requantizer(op_->project.call_within(call), out,
                                         take_scratch(Requantizer::scratch_size(out.shape)));
    }
    const auto take = [&](const Bands::Band& band) {
      if (!project_) return;
      const Word* const a = project_->input.read(band.pixels, band.count, filter().epilogue.zero_point(),
                                                 rows + (band.thread + 1) * prepared.row_words - prepared.spare_words);
      prepared.project->run(
          {a, project_->packed.get()}, 0, band.count, [&](const Panel& panel, const Gemm::Place& place) {
            project_->input.multiply(*prepared.project, panel, place,
                                     projection->at(band.first * out.shape.back() + place.offset, place.column),
                                     filter().epilogue.zero_point(), rows + band.thread * prepared.row_words);
          });
    };
    prepared.bands.run(reinterpret_cast<float*>(scratch), make, slide, take,
                       dots_ && !expand_ ? static_cast<const float*>(in.data) : nullptr,
                       dots_ && !project_ ? static_cast<float*>(out.data) : nullptr);
  }

  std::shared_ptr<const Bottleneck> op_;
  Context context_;
  std::optional<DotDepthwise> dots_;  // There is one of these two.
  std::optional<QuantizedTaps> taps_;
  std::optional<Dense> expand_;
  std::optional<Dense> project_;
};

}  // namespace

std::unique_ptr<Kernel> create_quantized_bottleneck(const Node& node, const Context& context,
                                                    PackedWeights& /*packed*/) {
  if (node.as<Bottleneck>()->filter.as<QuantizedGemm>() == nullptr) return nullptr;
  return std::make_unique<QuantizedBottleneckKernel>(node, context);
}

}  // namespace redpoll::cpu
