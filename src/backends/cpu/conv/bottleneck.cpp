// A Bottleneck of floats.
#include "backends/cpu/conv/bands.hpp"
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/conv/padded_image.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// One of the convolutions, with its packed weights.
struct Convolution {
  const float* packed() const { return weights.get(); }
  Gemm::Operands operands(const Call& call, const float* a, float* c, int64_t first = 0) const {
    return {a, packed(), c, FloatEpilogue::bind(op.epilogue, stage.call_within(call), first)};
  }
  double operations(const Call& call, const Extents& result) const {
    return convolution_operations(result, stage.call_within(call).input(1));
  }

  const Bottleneck::Stage& stage;
  const FusedConv& op;
  Weights<> weights;
  std::unique_ptr<WeightSurvey> survey;
};

class BottleneckKernel final : public Kernel {
 public:
  BottleneckKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const Bottleneck>(node.op)),
        context_(std::move(context)),
        expand_(pack(op_->expand, node, shared)),
        depthwise_(pack(op_->filter, node, shared)),
        project_(pack(op_->project, node, shared)) {}

  bool reads(size_t input) const override {
    return std::ranges::none_of(std::array{&expand_, &depthwise_, &project_},
                                [&](const auto* part) { return *part && (*part)->stage.first + 1 == input; });
  }

  Task prepare(const Call& call) const override {
    const Extents expanded = call.dims(op_->expanded);
    const Extents filtered = call.dims(op_->filtered);
    checked_count(expanded);
    const Window& filter = depthwise_ ? depthwise_->op.conv.window : op_->filter.as<Pool>()->window;
    Prepared prepared{Bands(Sliding(filter, call.dims, expanded, filtered), context_.threads)};
    double operations = depthwise_ ? depthwise_->operations(call, filtered) : 0;
    if (expand_) {
      const Window& window = expand_->op.conv.window;
      prepared.image.emplace(call.input(0).shape, call.dims(window.pad_begin), call.dims(window.pad_end));
      if (expanded.product() > 0)
        prepared.expand.emplace(context_, geometry_of(expand_->op.conv, prepared.image->shape(), expanded), Threads(1),
                                expand_->survey.get());
      operations += expand_->operations(call, expanded);
    }
    if (project_) {
      prepared.project.emplace(context_, geometry_of(project_->op.conv, filtered, call.output().shape), Threads(1),
                               project_->survey.get());
      operations += project_->operations(call, call.output().shape);
    }
    const int64_t floats = scratch_floats(filtered.back()) + prepared.bands.scratch_size() +
                           context_.threads.count() * prepared.gemm_floats() +
                           (expand_ ? prepared.image->scratch_size() : 0);
    return {[this, &call, prepared](std::byte* scratch) { execute(call, prepared, as_floats(scratch)); },
            floats * kFloatBytes, "bands", operations};
  }

 private:
  struct Prepared {
    int64_t gemm_floats() const {
      return std::max(expand ? expand->scratch_size() : 0, project ? project->scratch_size() : 0);
    }

    Bands bands;
    std::optional<PaddedImage> image;
    std::optional<FloatGemm> expand;
    std::optional<FloatGemm> project;
  };

  std::optional<Convolution> pack(const Bottleneck::Stage& stage, const Node& node, PackedWeights& shared) const {
    const auto* op = stage.as<FusedConv>();
    if (op == nullptr) return std::nullopt;
    const Value* weights = stage.inputs_within(node)[1];
    if (&stage == &op_->filter) return Convolution{stage, *op, pack_taps(weights, context_, shared)};
    Convolution dense{stage, *op, pack_filters(weights, 1, context_, shared)};
    dense.survey = survey_filters(weights, 1, dense.weights, context_);
    return dense;
  }

  void execute(const Call& call, const Prepared& prepared, float* scratch) const {
    std::optional<Depthwise> filter;
    if (depthwise_)
      filter.emplace(context_.ukernels, depthwise_->op.epilogue, depthwise_->packed(), op_->filter.call_within(call),
                     scratch);
    scratch += scratch_floats(prepared.bands.sliding().channels());
    float* const gemm_scratch = std::exchange(scratch, scratch + context_.threads.count() * prepared.gemm_floats());
    const auto scratch_for = [&](const Bands::Band& band) {
      return gemm_scratch + band.thread * prepared.gemm_floats();
    };
    const float* input = call.input(0).as<float>();
    if (expand_) input = prepared.image->get(input, scratch + prepared.bands.scratch_size(), context_.threads);

    const auto make = [&](const Bands::Band& band) {
      prepared.expand->run(expand_->operands(call, input, band.pixels), band.first, band.count, scratch_for(band));
    };
    const auto slide = [&](const Sliding::Piece& piece, const Bands::Band& /*results*/) {
      filter ? (*filter)(piece) : context_.ukernels.pool(piece.row, ReduceKind::kMax, 1);
    };
    const auto take = [&](const Bands::Band& band) {
      if (!project_) return;
      const int64_t offset = band.first * call.output().shape.back();
      prepared.project->run(project_->operands(call, band.pixels, call.output().as<float>() + offset, offset), 0,
                            band.count, scratch_for(band));
    };
    prepared.bands.run(scratch, make, slide, take, expand_ ? nullptr : input,
                       project_ ? nullptr : call.output().as<float>());
  }

  std::shared_ptr<const Bottleneck> op_;
  Context context_;
  std::optional<Convolution> expand_;
  std::optional<Convolution> depthwise_;  // Absent if the filter is a max pooling.
  std::optional<Convolution> project_;
};

}  // namespace

std::unique_ptr<Kernel> create_bottleneck(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<BottleneckKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
