// Dense convolutions and matrix products whose operands are rounded to bfloat16. Sums and results stay float32.
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/conv/padded_image.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// Each input is rounded once and then meets every column, so a narrower product would not win that time back.
constexpr int64_t kMinColumns = 32;

Matrix matrix_of(const Node& node) {
  const Extents shape = constant_extents(node.inputs[1]->shape());
  const auto* matmul = node.as<FusedMatMul>();
  if (matmul != nullptr && matmul->right[0] == 0) return {nullptr, shape[0], shape[1], shape[1], 1};
  const int64_t k = shape.product(1, shape.size());
  return {nullptr, k, shape[0], 1, k};
}

Weights<Word> pack_bfloats(const Node& node, const Context& context, PackedWeights& shared) {
  const Matrix all = matrix_of(node);
  const auto* matmul = node.as<FusedMatMul>();
  Tensor floats = *node.inputs[1]->constant;
  if (floats.dtype() != DType::kFloat32)
    floats = matmul->weights->form.expand(std::span(node.inputs).subspan(1), matmul->weights->shape, context.memory);
  // The weights are a constant, so this is called at once or never.
  const auto pack = [&](const void* /*stored*/, Word* packed) {
    const Microkernels& ukernels = context.ukernels;
    const float* const source = floats.values<float>().data();
    const std::shared_ptr<float> panel = context.allocate<float>(all.k * ukernels.nr);
    for (int64_t first = 0; first < all.n; first += ukernels.nr) {
      const int64_t n = std::min(ukernels.nr, all.n - first);
      ukernels.pack({source + first * all.n_stride, all.k, n, all.k_stride, all.n_stride}, panel.get());
      ukernels.pair_rows(DType::kBFloat16, panel.get(), all.k / 2, round_up(n, ukernels.lanes),
                         packed + first * all.k / 2);
    }
  };
  return {node.inputs[1],
          all.k_stride == 1 ? "bfloat16 pairs of columns" : "bfloat16 pairs of rows",
          packed_words(context.ukernels, all.k / 2, all.n),
          pack,
          context,
          shared};
}

class BFloatKernel final : public Kernel {
 public:
  BFloatKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(node.op),
        conv_(node.as<FusedConv>()),
        epilogue_(static_cast<const GemmOp&>(*op_).epilogue),
        context_(std::move(context)),
        weights_(pack_bfloats(node, context_, shared)) {}

  bool reads(size_t input) const override { return input != 1; }

  Task prepare(const Call& call) const override {
    const PaddedImage image = image_of(call);
    const auto execute = [this, &call, image,
                          gemm = Gemm(context_.ukernels, geometry(image, call), context_.threads)](std::byte* scratch) {
      const TensorRef& in = call.input(0);
      const int64_t channels = in.shape.back();
      image.fill(as_words(scratch), context_.threads, 0, [&](int64_t pixel, int64_t count, Word* words) {
        context_.ukernels.to_bfloats(in.as<float>() + pixel * channels, reinterpret_cast<std::uint16_t*>(words),
                                     count * channels);
      });
      gemm.run({scratch, weights_.get(), call.output().as<float>() + (conv_ != nullptr ? conv_->first_channel : 0),
                FloatEpilogue::bind(epilogue_, call), true});
    };
    return {execute, image.shape().product() * kWordBytes, "bfloat16",
            convolution_operations(call.output().shape, call.input(1))};
  }

 private:
  // In words. Each row of a matrix is an image of one pixel, so that threads can share the rounding.
  PaddedImage image_of(const Call& call) const {
    Extents shape = call.input(0).shape;
    shape.back() /= 2;
    if (conv_ == nullptr) return {{shape.product(0, shape.size() - 1), 1, shape.back()}, {0}, {0}};
    return {shape, call.dims(conv_->conv.window.pad_begin), call.dims(conv_->conv.window.pad_end)};
  }

  Gemm::Geometry geometry(const PaddedImage& image, const Call& call) const {
    if (conv_ != nullptr) return geometry_of(*conv_, image.shape(), call);
    return {.row_shape = {image.shape()[0]},
            .row_strides = {image.shape().back()},
            .tap_k = image.shape().back(),
            .n = call.output().shape.back(),
            .c_stride = call.output().shape.back()};
  }

  std::shared_ptr<const Op> op_;
  const FusedConv* conv_;  // Null for a matrix product.
  const Epilogue& epilogue_;
  Context context_;
  Weights<Word> weights_;
};

}  // namespace

std::unique_ptr<Kernel> create_bf16_gemm(const Node& node, const Context& context, PackedWeights& packed) {
  if (!context.uses_bfloats || !node.inputs[1]->constant) return nullptr;
  const auto* matmul = node.as<FusedMatMul>();
  const bool is_dense = matmul != nullptr ? matmul->weights && is_float(matmul->weights->form.code) &&
                                                std::ranges::is_sorted(matmul->left)
                                          : node.as<FusedConv>()->conv.groups == 1;
  if (!is_dense) return nullptr;
  const Matrix matrix = matrix_of(node);
  const int64_t channels = matmul != nullptr ? matrix.k : node.inputs[1]->dim(-1).constant();
  if (channels == 0 || channels % 2 != 0 || matrix.n < kMinColumns) return nullptr;
  return std::make_unique<BFloatKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
