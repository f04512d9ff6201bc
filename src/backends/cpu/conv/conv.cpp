// Dense and grouped convolution, as a matrix product that reads its rows straight from the image.
#include "backends/cpu/conv/conv.hpp"

#include "backends/cpu/conv/padded_image.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {

Weights<> pack_filters(const Value* value, int64_t groups, const Context& context, PackedWeights& shared) {
  const Extents shape = constant_extents(value->shape());
  const int64_t filters = shape[0] / groups;
  const int64_t depth = shape.product(1, shape.size());
  const int64_t floats = packed_words(context.ukernels, depth, filters);
  const auto pack = [=, &ukernels = context.ukernels](const float* source, float* packed) {
    for (int64_t group = 0; group < groups && filters > 0; ++group) {
      ukernels.pack({source + group * filters * depth, depth, filters, 1, depth}, packed + group * floats);
    }
  };
  return {value, text("filters in {} groups", groups), checked_mul(groups, floats), pack, context, shared};
}

std::unique_ptr<WeightSurvey> survey_filters(const Value* value, int64_t groups, const Weights<>& packed,
                                             const Context& context) {
  if (!packed.is_constant() || groups > 1) return nullptr;
  const Extents shape = constant_extents(value->shape());
  return std::make_unique<WeightSurvey>(context, shape.product(1, shape.size()), shape[0], packed.get());
}

Gemm::Geometry geometry_of(const Conv& conv, const Extents& image, const Extents& output) {
  const Window& window = conv.window;
  const Extents strides = dense_strides(image);
  const int64_t channels = image.back() / conv.groups;
  Gemm::Geometry geometry{.row_shape = output.sub(0, output.size() - 1),
                          .row_strides = {strides[0]},
                          .taps = {},
                          .tap_k = channels,
                          .n = output.back() / conv.groups,
                          .c_stride = output.back(),
                          .groups = conv.groups,
                          .a_group_stride = channels};
  Extents tap_strides;
  for (int axis = 0; axis < window.rank(); ++axis) {
    geometry.row_strides.push_back(checked_mul(strides[axis + 1], window.stride[axis]));
    tap_strides.push_back(checked_mul(strides[axis + 1], window.dilation[axis]));
  }
  // Neighbouring taps are one run of memory, which is what makes a first layer of three channels quick.
  Extents taps = window.size;
  if (tap_strides.back() == channels) geometry.tap_k *= std::exchange(taps.back(), 1);
  Extents tap = Extents::filled(taps.size(), 0);
  do {
    geometry.taps.push_back(dot(tap, tap_strides));
  } while (advance(tap, taps));
  return geometry;
}

Gemm::Geometry geometry_of(const FusedConv& op, const Extents& image, const Call& call) {
  Gemm::Geometry geometry = geometry_of(op.conv, image, call.output().shape);
  geometry.n = call.input(1).shape[0] / op.conv.groups;
  return geometry;
}

bool is_pointwise(const Conv& conv) {
  const Window& window = conv.window;
  const Shape none(window.rank(), 0);
  return conv.groups == 1 && window.size.product() == 1 && window.stride.product() == 1 && window.pad_begin == none &&
         window.pad_end == none;
}

namespace {

class ConvKernel final : public Kernel {
 public:
  ConvKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const FusedConv>(node.op)),
        context_(std::move(context)),
        weights_(pack_filters(node.inputs[1], op_->conv.groups, context_, shared)),
        survey_(survey_filters(node.inputs[1], op_->conv.groups, weights_, context_)) {}

  bool reads(size_t input) const override { return input != 1 || !weights_.is_constant(); }

  Task prepare(const Call& call) const override {
    const Window& window = op_->conv.window;
    const PaddedImage image(call.input(0).shape, call.dims(window.pad_begin), call.dims(window.pad_end));
    const FloatGemm gemm(context_, geometry_of(*op_, image.shape(), call), context_.threads, survey_.get());
    const auto execute = [this, &call, image, gemm](std::byte* scratch) {
      float* const rest = as_floats(scratch) + gemm.scratch_size();
      gemm.run({image.get(call.input(0).as<float>(), rest, context_.threads),
                weights_.get(call.input(1), rest + image.scratch_size()),
                call.output().as<float>() + op_->first_channel, FloatEpilogue::bind(op_->epilogue, call)},
               as_floats(scratch));
    };
    return {execute, (gemm.scratch_size() + image.scratch_size() + weights_.scratch_size()) * kFloatBytes, "direct",
            convolution_operations(call.output().shape, call.input(1))};
  }

 private:
  std::shared_ptr<const FusedConv> op_;
  Context context_;
  Weights<> weights_;
  std::unique_ptr<WeightSurvey> survey_;
};

// Each part is a tap, at its distance from the first.
class ConvOfPartsKernel final : public Kernel {
 public:
  ConvOfPartsKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const ConvOfParts>(node.op)),
        context_(std::move(context)),
        weights_(pack_filters(node.inputs[1], 1, context_, shared)),
        survey_(survey_filters(node.inputs[1], 1, weights_, context_)) {}

  bool reads(size_t input) const override { return input != 1; }

  Task prepare(const Call& call) const override {
    Gemm::Geometry geometry = geometry_of(op_->conv, call.input(0).shape, call);
    geometry.taps.resize(call.inputs.size() - op_->second_part + 1);
    const FloatGemm gemm(context_, geometry, context_.threads, survey_.get());
    const auto execute = [this, &call, gemm](std::byte* scratch) {
      const auto address = [&](size_t input) { return reinterpret_cast<std::intptr_t>(call.input(input).data); };
      std::array<int64_t, ConvOfParts::kMaxParts> taps{};
      for (size_t i = op_->second_part; i < call.inputs.size(); ++i)
        taps[i - op_->second_part + 1] = (address(i) - address(0)) / kFloatBytes;
      gemm.run({.a = call.input(0).data,
                .b = weights_.get(),
                .c = call.output().as<float>(),
                .epilogue = FloatEpilogue::bind(op_->conv.epilogue, call),
                .taps = taps.data()},
               as_floats(scratch));
    };
    return {execute, gemm.scratch_size() * kFloatBytes, "direct",
            convolution_operations(call.output().shape, call.input(1))};
  }

 private:
  std::shared_ptr<const ConvOfParts> op_;
  Context context_;
  Weights<> weights_;
  std::unique_ptr<WeightSurvey> survey_;
};

}  // namespace

std::unique_ptr<Kernel> create_conv(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<ConvKernel>(node, context, packed);
}

std::unique_ptr<Kernel> create_conv_of_parts(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<ConvOfPartsKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
