// Each block of pixels is made in the cache, and transposed from there.
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/padded_image.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

class PlanarConvKernel final : public Kernel {
 public:
  PlanarConvKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const PlanarConv>(node.op)),
        context_(std::move(context)),
        weights_(pack_filters(node.inputs[1], 1, context_, shared)) {}

  bool reads(size_t input) const override { return input != 1; }

  Task prepare(const Call& call) const override {
    constexpr int64_t kBlockFloats = 32768;
    const Window& window = op_->conv.conv.window;
    const PaddedImage image(call.input(0).shape, call.dims(window.pad_begin), call.dims(window.pad_end));
    const int64_t filters = call.output().shape[1];
    Extents result = call.output().shape;
    for (int axis = 2; axis < result.size(); ++axis) std::swap(result[axis - 1], result[axis]);
    const Gemm gemm(context_.ukernels, geometry_of(op_->conv.conv, image.shape(), result), Threads(1));
    const int64_t pixels = gemm.rows() / result[0];
    const int64_t block = std::min(pixels, round_up(div_up(kBlockFloats, filters), 48));
    const int64_t blocks = div_up(pixels, block);
    const int64_t floats = scratch_floats(block * filters);
    const auto execute = [=, this, &call](std::byte* scratch) {
      const float* const x = image.get(call.input(0).as<float>(),
                                       as_floats(scratch) + context_.threads.count() * floats, context_.threads);
      const int64_t cycles = static_cast<int64_t>(gemm.cycles()) / gemm.rows() * block + floats / 2;
      context_.threads.for_ranges(result[0] * blocks, cycles, [&](int64_t first, int64_t last, int thread) {
        float* const made = as_floats(scratch) + thread * floats;
        for (int64_t task = first; task < last; ++task) {
          const int64_t earlier = task / blocks * pixels;
          const int64_t start = task % blocks * block;
          const int64_t count = std::min(block, pixels - start);
          gemm.run(
              {x, weights_.get(), made, FloatEpilogue::bind(op_->conv.epilogue, call, (earlier + start) * filters)},
              earlier + start, count);
          context_.ukernels.transpose(made, filters, call.output().as<float>() + earlier * filters + start, pixels,
                                      filters, count);
        }
      });
    };
    return {execute, (context_.threads.count() * floats + image.scratch_size()) * kFloatBytes, "direct",
            convolution_operations(result, call.input(1))};
  }

 private:
  std::shared_ptr<const PlanarConv> op_;
  Context context_;
  Weights<> weights_;
};

}  // namespace

std::unique_ptr<Kernel> create_planar_conv(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<PlanarConvKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
