#include "backends/cpu/bands.hpp"
#include "backends/cpu/conv.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/depthwise.hpp"
#include "backends/cpu/padded_image.hpp"

namespace redpoll::cpu {
namespace {

// One of the convolutions, with its packed weights.
struct Stage {
  // Its inputs as it would have them by itself, except for the first.
  Call call_within(const Call& call) const {
    return {call.inputs.subspan(first - 1, op.epilogue.inputs() + 1), call.outputs, call.dims};
  }
  const float* packed() const { return weights.get({}, nullptr); }

  FusedConv op;
  size_t first;  // Which input its weights are.
  Weights weights;
};

class BottleneckKernel final : public Kernel {
 public:
  BottleneckKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const Bottleneck>(node.op)), context_(std::move(context)) {
    size_t next = 1;
    const auto stage = [&](const std::optional<FusedConv>& op, bool is_dense) -> std::optional<Stage> {
      if (!op) return std::nullopt;
      const size_t first = std::exchange(next, next + op->epilogue.inputs());
      return Stage{*op, first,
                   is_dense ? pack_filters(node.inputs[first], 1, context_, shared)
                            : pack_taps(node.inputs[first], context_, shared)};
    };
    expand_ = stage(op_->expand, true);
    depthwise_ = stage(op_->depthwise, false);
    project_ = stage(op_->project, true);
  }

  bool reads(size_t input) const override {
    return std::ranges::none_of(std::array{&expand_, &depthwise_, &project_},
                                [&](const auto* stage) { return *stage && (*stage)->first == input; });
  }

  Task prepare(const Call& call) const override {
    const Extents expanded = call.dims(op_->expanded);
    const Extents filtered = call.dims(op_->filtered);
    checked_count(expanded);
    Prepared prepared{Bands(Sliding(depthwise_->op.conv.window, call.dims, expanded, filtered), context_.threads)};
    double operations = convolution_operations({DType::kFloat32, filtered, nullptr}, call.input(depthwise_->first));
    if (expand_) {
      const Window& window = expand_->op.conv.window;
      prepared.image.emplace(call.input(0).shape, call.dims(window.pad_begin), call.dims(window.pad_end));
      if (expanded.product() > 0)
        prepared.expand.emplace(context_.kernels, geometry_of(expand_->op.conv, prepared.image->shape(), expanded),
                                Threads(1));
      operations += convolution_operations({DType::kFloat32, expanded, nullptr}, call.input(expand_->first));
    }
    if (project_) {
      prepared.project.emplace(context_.kernels, geometry_of(project_->op.conv, filtered, call.output().shape),
                               Threads(1));
      operations += convolution_operations(call.output(), call.input(project_->first));
    }
    const int64_t floats = scratch_floats(filtered.back()) + prepared.bands.scratch_size() +
                           (expand_ ? prepared.image->scratch_size() : 0);
    return {[this, &call, prepared](std::byte* scratch) { execute(call, prepared, as_floats(scratch)); },
            floats * kFloatBytes, "bands", operations};
  }

 private:
  struct Prepared {
    Bands bands;
    std::optional<PaddedImage> image;
    std::optional<Gemm> expand;
    std::optional<Gemm> project;
  };

  void execute(const Call& call, const Prepared& prepared, float* scratch) const {
    const int64_t channels = prepared.bands.sliding().channels();
    const Depthwise filter(context_.kernels, depthwise_->op.epilogue, depthwise_->packed(),
                           depthwise_->call_within(call), scratch);
    scratch += scratch_floats(channels);
    const float* input = call.input(0).as<float>();
    if (expand_) input = prepared.image->get(input, scratch + prepared.bands.scratch_size(), context_.threads);

    const auto make = [&](int64_t pixel, int64_t count, float* target) {
      prepared.expand->run(
          operands_of(expand_->op.epilogue, expand_->call_within(call), input, expand_->packed(), target), pixel,
          count);
    };
    const auto take = [&](int64_t pixel, int64_t count, const float* results) {
      if (!project_) return;
      const int64_t offset = pixel * call.output().shape.back();
      Gemm::Operands operands = operands_of(project_->op.epilogue, project_->call_within(call), results,
                                            project_->packed(), call.output().as<float>() + offset);
      if (operands.residual != nullptr) operands.residual += offset;
      prepared.project->run(operands, 0, count);
    };
    prepared.bands.run(scratch, make, filter, take, expand_ ? nullptr : input,
                       project_ ? nullptr : call.output().as<float>());
  }

  std::shared_ptr<const Bottleneck> op_;
  Context context_;
  std::optional<Stage> expand_;
  std::optional<Stage> depthwise_;
  std::optional<Stage> project_;
};

}  // namespace

std::unique_ptr<Kernel> create_bottleneck(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<BottleneckKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
