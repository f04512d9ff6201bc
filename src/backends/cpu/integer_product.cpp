// Dense convolutions and matrix products of integers. The input is first rewritten as words, with its border.
#include <cstring>

#include "backends/cpu/conv.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/integer_weights.hpp"
#include "backends/cpu/padded_image.hpp"
#include "backends/cpu/rescaling.hpp"

namespace redpoll::cpu {
namespace {

using Input = IntegerProduct::Input;

// See the entries of Kernels with these names.
enum class Method { kPairs, kQuads, kClipped };

Method choose_method(const Node& node, const Kernels& kernels) {
  // A zero point this close to the bottom of the range is the mark of a rectifier.
  constexpr double kMaxRectifiedZero = 16;
  const Value* x = node.inputs[Input::kX];
  const Value* weights = node.inputs[Input::kWeights];
  if (size_of(x->dtype()) > 1 || !fits_quads(weights, node.inputs[Input::kWeightZero])) return Method::kPairs;
  if (kernels.multiply_quads != nullptr) return Method::kQuads;
  const Dim& channels = weights->dim(node.as<IntegerProduct>()->conv ? -1 : -2);
  const double zero =
      known_scalar(node.inputs[Input::kXZero]).value_or(INFINITY) - static_cast<double>(lowest_integer(x->dtype()));
  const bool clips = kernels.multiply_clipped != nullptr && zero <= kMaxRectifiedZero && channels.is_constant() &&
                     channels.constant() % 4 == 0;
  return clips ? Method::kClipped : Method::kPairs;
}

// Runs of `channels` elements, each padded to `padded`. The weights for the padding are zeros.
template <class To, class From>
void spread(const From* source, int64_t runs, int64_t channels, int64_t padded, int offset, To* target) {
  for (int64_t run = 0; run < runs; ++run, source += channels, target += padded) {
    for (int64_t c = 0; c < channels; ++c) target[c] = static_cast<To>(source[c] - offset);
    for (int64_t c = channels; c < padded; ++c) target[c] = 0;
  }
}

class IntegerTask {
 public:
  IntegerTask(const IntegerProduct& op, Method method, const IntegerWeights& weights, const float* packed,
              const Context& context, const Call& call)
      : op_(op),
        method_(method),
        weights_(weights),
        packed_(packed),
        context_(context),
        call_(call),
        image_(image_of(op, weights, call)),
        batch_(op.conv || call.input(Input::kWeights).rank() == 2
                   ? Extents()
                   : call.output().shape.sub(0, call.output().rank() - 2)),
        gemm_(context.kernels, geometry(), context.threads) {}

  int64_t scratch_size() const {
    const int64_t packing =
        packed_ != nullptr ? 0 : weights_.packed_size(context_.kernels) + weights_.scratch_size(context_.kernels);
    return Rescaling::scratch_size(call_) + image_size() + packing;
  }

  void operator()(std::byte* scratch) const {
    const Kernels& kernels = context_.kernels;
    const TensorRef& stored = call_.input(Input::kWeights);
    float* const words = as_floats(scratch) + Rescaling::scratch_size(call_);
    float* const buffer = words + image_size();
    const float* const a = to_words(words);
    const float* const packed = packed_ != nullptr ? packed_ : buffer;
    const auto multiply = std::array{kernels.multiply_pairs, kernels.multiply_quads,
                                     kernels.multiply_clipped}[static_cast<size_t>(method_)];
    const int64_t excess = plane_size();

    Extents index = Extents::filled(batch_.size(), 0);
    int64_t offset = 0;
    do {
      const auto start_in = [&](const TensorRef& operand) {
        return index.empty() ? 0
                             : dot(index, broadcast_strides(operand.shape.sub(0, operand.rank() - 2), index.size()));
      };
      if (packed_ == nullptr) {
        weights_.pack(kernels, stored, start_in(stored) * weights_.channels * weights_.columns,
                      call_.input(Input::kWeightZero), buffer, buffer + weights_.packed_size(kernels));
      }
      Rescaling rescaling(op_, call_, as_floats(scratch));
      if (weights_.uses_quads)
        rescaling.subtract(quad_zero(), reinterpret_cast<const std::int32_t*>(packed + weights_.panels_size(kernels)));
      const Gemm::Operands operands{
          .a = a + start_in(call_.input(Input::kX)) * image_.shape()[image_.shape().size() - 2] * weights_.depth(),
          .packed = packed,
          .c = rescaling.second_pass() != nullptr ? call_.output().as<float>() + offset : nullptr,
          .activation = rescaling.second_pass()};
      gemm_.run(operands, 0, gemm_.rows(), [&](Panel panel, const Gemm::Place& place) {
        panel.excess = excess;
        multiply(panel, rescaling.at(offset + place.offset, place.column));
      });
      offset += gemm_.rows() * call_.output().shape.back();
    } while (advance(index, batch_));
  }

 private:
  // The matrices of a product are images of one line.
  static PaddedImage image_of(const IntegerProduct& op, const IntegerWeights& weights, const Call& call) {
    Extents shape = call.input(Input::kX).shape;
    shape.back() = weights.groups * weights.words_per_tap();
    if (op.conv) return {shape, call.dims(op.conv->window.pad_begin), call.dims(op.conv->window.pad_end)};
    return {{shape.product(0, shape.size() - 2), shape[shape.size() - 2], shape.back()}, {0}, {0}};
  }

  Gemm::Geometry geometry() const {
    const Extents& out = call_.output().shape;
    Gemm::Geometry result = op_.conv ? geometry_of(*op_.conv, image_.shape(), out)
                                     : Gemm::Geometry{.row_shape = {out.product(batch_.size(), out.size() - 1)},
                                                      .row_strides = {weights_.depth()},
                                                      .segment_depth = weights_.depth(),
                                                      .columns = out.back(),
                                                      .c_stride = out.back()};
    result.keeps_depth_whole = true;
    return result;
  }

  bool is_aligned() const { return weights_.channels % (weights_.uses_quads ? 4 : 2) == 0; }
  bool flips() const { return call_.input(Input::kX).dtype != context_.kernels.quad_type; }
  bool is_read_in_place() const {
    return method_ == Method::kQuads && !flips() && is_aligned() && !image_.has_border();
  }
  int64_t plane_size() const { return is_read_in_place() ? 0 : scratch_floats(image_.shape().product()); }
  int64_t image_size() const { return plane_size() * (method_ == Method::kClipped ? 2 : 1); }
  int zero() const { return static_cast<int>(call_.input(Input::kXZero).get<int64_t>(0)); }
  int quad_zero() const { return zero() + (!flips() ? 0 : (context_.kernels.quad_type == DType::kUInt8 ? 128 : -128)); }

  const float* to_words(float* words) const {
    const TensorRef& in = call_.input(Input::kX);
    if (is_read_in_place()) return in.as<float>();
    for (int plane = 0; method_ == Method::kClipped && plane < 2; ++plane) {
      image_.fill(words + plane * plane_size(), context_.threads, plane == 0 ? quad_zero() : 0,
                  [&](int64_t pixel, int64_t count, float* target) {
                    context_.kernels.clip_bytes(in.address(pixel * in.shape.back()), flips() ? 0x80 : 0, plane == 1,
                                                target, count * in.shape.back());
                  });
    }
    if (method_ == Method::kClipped) return words;
    const int offset = weights_.uses_quads ? zero() - quad_zero() : zero();
    image_.fill(words, context_.threads, weights_.uses_quads ? quad_zero() : 0,
                [&](int64_t pixel, int64_t count, float* target) {
                  convert(in.address(pixel * in.shape.back()), count * weights_.groups, offset, target);
                });
    return words;
  }

  void convert(const void* source, int64_t runs, int offset, void* target) const {
    const DType dtype = call_.input(Input::kX).dtype;
    const int64_t channels = weights_.channels;
    auto* const pairs = static_cast<std::int16_t*>(target);
    if (is_aligned()) {
      if (!weights_.uses_quads) return context_.kernels.center_to_pairs(dtype, source, offset, pairs, runs * channels);
      if (flips()) return context_.kernels.flip_signs(source, target, runs * channels);
      return static_cast<void>(std::memcpy(target, source, runs * channels));
    }
    const auto* bytes = static_cast<const std::uint8_t*>(source);
    if (weights_.uses_quads)
      return spread(bytes, runs, channels, round_up(channels, 4), offset, static_cast<std::uint8_t*>(target));
    if (dtype == DType::kUInt8) return spread(bytes, runs, channels, channels + 1, offset, pairs);
    if (dtype == DType::kInt8)
      return spread(static_cast<const std::int8_t*>(source), runs, channels, channels + 1, offset, pairs);
    spread(static_cast<const std::int16_t*>(source), runs, channels, channels + 1, offset, pairs);
  }

  const IntegerProduct& op_;
  Method method_;
  IntegerWeights weights_;
  const float* packed_;  // Null if they are packed on each run.
  const Context& context_;
  const Call& call_;
  PaddedImage image_;
  Extents batch_;  // Of products with a right operand each.
  Gemm gemm_;
};

class IntegerKernel final : public Kernel {
 public:
  IntegerKernel(const Node& node, Context context)
      : op_(std::static_pointer_cast<const IntegerProduct>(node.op)),
        context_(std::move(context)),
        method_(choose_method(node, context_.kernels)) {
    const Kernels& kernels = context_.kernels;
    const Value* stored = node.inputs[Input::kWeights];
    const Value* zeros = node.inputs[Input::kWeightZero];
    if (!stored->constant || !zeros->constant || (!op_->conv && stored->rank() > 2)) return;
    const IntegerWeights weights = describe(constant_extents(stored->shape()));
    packed_ = context_.memory.allocate(checked_mul(weights.packed_size(kernels), kFloatBytes));
    weights.pack(kernels, TensorRef(*stored->constant), 0, TensorRef(*zeros->constant),
                 static_cast<float*>(packed_.get()),
                 static_cast<float*>(context_.memory.allocate(weights.scratch_size(kernels) * kFloatBytes).get()));
  }

  bool reads(size_t input) const override { return input != Input::kWeights || !packed_; }

  Task prepare(const Call& call) const override {
    const IntegerWeights weights = describe(call.input(Input::kWeights).shape);
    const IntegerTask task(*op_, method_, weights, static_cast<const float*>(packed_.get()), context_, call);
    return {task, task.scratch_size() * kFloatBytes,
            std::array{"int16", "bytes", "clipped bytes"}[static_cast<size_t>(method_)], 0,
            operations_of(call.output(), weights.taps * weights.channels)};
  }

 private:
  IntegerWeights describe(const Extents& shape) const {
    if (!op_->conv) return {1, shape.back(), 1, shape[shape.size() - 2], 1, shape.back(), method_ != Method::kPairs};
    const int64_t groups = op_->conv->groups;
    return {groups,
            shape[0] / groups,
            op_->conv->window.size.product(),
            shape.back(),
            shape.product(1, shape.size()),
            1,
            method_ != Method::kPairs};
  }

  std::shared_ptr<const IntegerProduct> op_;
  Context context_;
  Method method_;
  std::shared_ptr<void> packed_;
};

}  // namespace

std::unique_ptr<Kernel> create_integer_product(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return std::make_unique<IntegerKernel>(node, context);
}

}  // namespace redpoll::cpu
