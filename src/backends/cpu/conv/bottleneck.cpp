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
    const Sliding sliding(filter, call.dims, expanded, filtered);
    Prepared prepared{Bands(depthwise_ ? sliding.stacked(context_.ukernels) : sliding, context_.threads)};
    double operations = depthwise_ ? depthwise_->operations(call, filtered) : 0;
    if (expand_) {
      const Window& window = expand_->op.conv.window;
      prepared.image.emplace(call.input(0).shape, call.dims(window.pad_begin), call.dims(window.pad_end));
      if (prepared.image->has_border() && expanded.product() > 0)
        prepared.padded_floats =
            scratch_floats(lines_under(prepared.bands.most_input_rows()) * prepared.image->line_size());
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
                           context_.threads.count() * prepared.thread_floats();
    return {[this, &call, prepared](std::byte* scratch) { execute(call, prepared, as_floats(scratch)); },
            floats * kFloatBytes, "bands", operations};
  }

 private:
  struct Prepared {
    int64_t thread_floats() const {
      return padded_floats + std::max(expand ? expand->scratch_size() : 0, project ? project->scratch_size() : 0);
    }

    Bands bands;
    std::optional<PaddedImage> image;
    std::optional<FloatGemm> expand;
    std::optional<FloatGemm> project;
    int64_t padded_floats = 0;  // The lines under one band, with their border.
  };

  // Of the padded input, for so many rows of the expansion.
  int64_t lines_under(int64_t rows) const {
    const Window& window = expand_->op.conv.window;
    return (rows - 1) * window.stride[0] + window.span(0);
  }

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
    float* const own = std::exchange(scratch, scratch + context_.threads.count() * prepared.thread_floats());
    const auto scratch_for = [&](const Bands::Band& band) {
      return own + band.thread * prepared.thread_floats() + prepared.padded_floats;
    };
    const float* const input = call.input(0).as<float>();

    const auto make = [&](const Bands::Band& band) {
      if (prepared.padded_floats == 0)
        return prepared.expand->run(expand_->operands(call, input, band.pixels), band.first, band.count,
                                    scratch_for(band));
      // With its border, the band's input is an image of its own.
      const Sliding& sliding = prepared.bands.sliding();
      const int64_t row = band.first / sliding.horizontal().input;
      const int64_t height = sliding.vertical().input;
      float* const lines = scratch_for(band) - prepared.padded_floats;
      prepared.image->copy_lines(
          input, row / height * prepared.image->shape()[1] + row % height * expand_->op.conv.window.stride[0],
          lines_under(band.count / sliding.horizontal().input), lines);
      prepared.expand->run(expand_->operands(call, lines, band.pixels), 0, band.count, scratch_for(band));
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
