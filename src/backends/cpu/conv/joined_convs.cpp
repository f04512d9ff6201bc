// The kernel of JoinedConvs is made of each part's own.
#include "backends/cpu/creators.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"

namespace redpoll::cpu {
namespace {

Task prepare_copy(int64_t first_channel, const Context& context, const Call& call) {
  return {[first_channel, &context, &call](std::byte*) {
    const TensorRef& in = call.input(0);
    const TensorRef& out = call.output();
    const int64_t channels = in.shape.back();
    context.threads.for_ranges(in.count() / channels, channels / 2 + 1, [&](int64_t first, int64_t last, int) {
      for (int64_t pixel = first; pixel < last; ++pixel)
        std::copy_n(in.as<float>() + pixel * channels, channels,
                    out.as<float>() + pixel * out.shape.back() + first_channel);
    });
  }};
}

class JoinedConvsKernel final : public Kernel {
 public:
  JoinedConvsKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const JoinedConvs>(node.op)), context_(std::move(context)) {
    for (const JoinedConvs::Part& part : op_->parts) {
      const auto inputs = std::span(node.inputs).subspan(reads_.size(), part.inputs);
      const Node alone{part.conv, {inputs.begin(), inputs.end()}, node.outputs};
      kernels_.push_back(part.conv ? choose_kernel(alone, context_, shared).kernel : nullptr);
      for (size_t i = 0; i < part.inputs; ++i) reads_.push_back(!part.conv || kernels_.back()->reads(i));
    }
  }

  bool reads(size_t input) const override { return reads_[input]; }

  Task prepare(const Call& call) const override {
    const auto calls = std::make_shared<std::vector<Call>>();
    calls->reserve(kernels_.size());  // The tasks refer to them.
    std::vector<Task> tasks;
    Task all{.method = "in place"};
    for (size_t i = 0, first = 0; i < kernels_.size(); first += op_->parts[i++].inputs) {
      calls->push_back({call.inputs.subspan(first, op_->parts[i].inputs), call.outputs, call.dims});
      tasks.push_back(kernels_[i] ? kernels_[i]->prepare(calls->back())
                                  : prepare_copy(op_->parts[i].first_channel, context_, calls->back()));
      all.scratch_bytes = std::max(all.scratch_bytes, tasks.back().scratch_bytes);
      all.float_operations += tasks.back().float_operations;
    }
    all.execute = [calls, tasks = std::move(tasks)](std::byte* scratch) {
      for (const Task& task : tasks) task.execute(scratch);
    };
    return all;
  }

 private:
  std::shared_ptr<const JoinedConvs> op_;
  Context context_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  // Null for a copy.
  std::vector<bool> reads_;
};

}  // namespace

std::unique_ptr<Kernel> create_joined_convs(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<JoinedConvsKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
