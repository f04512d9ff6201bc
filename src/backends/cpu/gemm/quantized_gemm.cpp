// Dense convolutions and matrix products of integers. The input is first rewritten as words, with its border.
#include "backends/cpu/conv/conv.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/gemm/quantized_input.hpp"

namespace redpoll::cpu {
namespace {

using Input = QuantizedGemm::Input;

std::string_view method_name(QuantizedMethod method) {
  if (method == QuantizedMethod::kS16) return "int16";
  if (method == QuantizedMethod::kU8S8) return "bytes";
  return method == QuantizedMethod::kClipped ? "clipped bytes" : "centered bytes";
}

class QuantizedTask {
 public:
  QuantizedTask(const QuantizedGemm& op, const QuantizedWeights& weights, const Word* packed, const Context& context,
                const Call& call)
      : op_(op),
        input_(context.ukernels, weights, call.input(Input::kX).dtype),
        packed_(packed),
        context_(context),
        call_(call),
        image_(image()),
        batch_(op.conv || call.input(Input::kWeights).rank() == 2
                   ? Extents()
                   : call.output().shape.sub(0, call.output().rank() - 2)),
        gemm_(input_.gemm(geometry(), context.threads)) {}

  int64_t scratch_size() const {
    const QuantizedWeights& weights = input_.weights();
    const int64_t packing =
        packed_ != nullptr ? 0 : weights.packed_size(context_.ukernels) + weights.scratch_size(context_.ukernels);
    return Requantizer::scratch_size(call_.output().shape) + input_.scratch_size(image_) + packing +
           gemm_.threads() * input_.words_per_thread(gemm_);
  }

  void operator()(std::byte* scratch) const {
    const Microkernels& ukernels = context_.ukernels;
    const QuantizedWeights& weights = input_.weights();
    const TensorRef& stored = call_.input(Input::kWeights);
    const int zero = input_zero(call_);
    const int64_t words_per_thread = input_.words_per_thread(gemm_);
    Word* const rows = as_words(scratch) + Requantizer::scratch_size(call_.output().shape);
    Word* const words = rows + gemm_.threads() * words_per_thread;
    Word* const buffer = words + input_.scratch_size(image_);
    const Word* const a = input_.read(image_, call_.input(Input::kX).data, zero, words, context_.threads);
    const Word* const packed = packed_ != nullptr ? packed_ : buffer;

    Extents index = Extents::filled(batch_.size(), 0);
    int64_t offset = 0;
    do {
      const auto start_in = [&](const TensorRef& operand) {
        return index.empty() ? 0
                             : dot(index, broadcast_strides(operand.shape.sub(0, operand.rank() - 2), index.size()));
      };
      if (packed_ == nullptr) {
        weights.pack(ukernels, stored, start_in(stored) * weights.channels * weights.columns,
                     call_.input(Input::kWeightZero), buffer, buffer + weights.packed_size(ukernels));
      }
      Requantizer requantizer(op_.epilogue, call_, call_.output(), as_words(scratch));
      input_.correct(requantizer, zero, packed);
      LaterSteps later = requantizer.later();
      later.first = offset;
      const Gemm::Operands operands{
          .a = a + start_in(call_.input(Input::kX)) * image_.shape()[image_.shape().size() - 2] * weights.k_words(),
          .b = packed,
          .c = later ? call_.output().as<float>() + offset : nullptr,
          .epilogue = {.later = later}};
      gemm_.run(operands, 0, gemm_.rows(), [&](const Panel& panel, const Gemm::Place& place) {
        input_.multiply(gemm_, panel, place, requantizer.at(offset + place.offset, place.column), zero,
                        rows + place.thread * words_per_thread);
      });
      count_work(static_cast<int64_t>(gemm_.cycles()) + 256);
      offset += gemm_.rows() * call_.output().shape.back();
    } while (advance(index, batch_));
  }

 private:
  // The matrices of a product are images of one line.
  PaddedImage image() const {
    const Extents& shape = call_.input(Input::kX).shape;
    if (op_.conv) return input_.image_of(op_.conv->window, shape, call_.dims);
    return {{shape.product(0, shape.size() - 2), shape[shape.size() - 2], input_.words_per_pixel()}, {0}, {0}};
  }

  Gemm::Geometry geometry() const {
    const Extents& out = call_.output().shape;
    return op_.conv ? geometry_of(*op_.conv, image_.shape(), out)
                    : Gemm::Geometry{.row_shape = {out.product(batch_.size(), out.size() - 1)},
                                     .row_strides = {input_.weights().k_words()},
                                     .tap_k = input_.weights().k_words(),
                                     .n = out.back(),
                                     .c_stride = out.back()};
  }

  const QuantizedGemm& op_;
  QuantizedInput input_;
  const Word* packed_;  // Null if the weights are packed on each run.
  const Context& context_;
  const Call& call_;
  PaddedImage image_;
  Extents batch_;  // Of products with a right operand each.
  Gemm gemm_;
};

class QuantizedKernel final : public Kernel {
 public:
  QuantizedKernel(const Node& node, Context context)
      : op_(std::static_pointer_cast<const QuantizedGemm>(node.op)),
        context_(std::move(context)),
        method_(choose_method(*op_, node.inputs, node.inputs[Input::kX]->dtype(), context_.ukernels)) {
    const Value* stored = node.inputs[Input::kWeights];
    const Value* zeros = node.inputs[Input::kWeightZero];
    if (stored->constant && zeros->constant && (op_->conv || stored->rank() <= 2))
      packed_ = QuantizedWeights::of(*op_, constant_extents(stored->shape()), method_).pack(context_, stored, zeros);
  }

  bool reads(size_t input) const override { return input != Input::kWeights || !packed_; }

  Task prepare(const Call& call) const override {
    const QuantizedWeights weights = QuantizedWeights::of(*op_, call.input(Input::kWeights).shape, method_);
    const QuantizedTask task(*op_, weights, packed_.get(), context_, call);
    return {task, task.scratch_size() * kWordBytes, method_name(method_), 0,
            operations_of(call.output(), weights.taps * weights.channels)};
  }

 private:
  std::shared_ptr<const QuantizedGemm> op_;
  Context context_;
  QuantizedMethod method_;
  std::shared_ptr<const Word> packed_;
};

}  // namespace

std::unique_ptr<Kernel> create_quantized_gemm(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return std::make_unique<QuantizedKernel>(node, context);
}

}  // namespace redpoll::cpu
