// JoinedConvs: the rewrite that finds it, and its kernel, which is made of each part's own.
#include "backends/cpu/conv/depthwise.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "passes/rewrite.hpp"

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

void fuse_concats(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    const auto* concat = node.as<Concat>();
    if (concat == nullptr || !is_float32(node.output()) || concat->axis != node.output()->rank() - 1) return nullptr;
    auto op = std::make_shared<JoinedConvs>();
    Values inputs;
    int64_t first_channel = 0;
    for (Value* part : node.inputs) {
      if (!part->dim(-1).is_constant() || part->dim(-1) == 0) return nullptr;
      const auto* conv = part->has_one_use() ? part->made_by<FusedConv>() : nullptr;
      // A residual would have to be laid out as the whole result.
      const bool writes_in_place = conv != nullptr && conv->conv.groups == 1 && !conv->epilogue.has_residual &&
                                   !is_depthwise(conv->conv, part->producer->inputs[1]);
      const auto placed = writes_in_place ? std::make_shared<FusedConv>(*conv) : nullptr;
      if (placed) placed->first_channel = first_channel;
      const Values operands = placed ? part->producer->inputs : Values{part};
      inputs.insert(inputs.end(), operands.begin(), operands.end());
      op->parts.push_back({placed, first_channel, operands.size()});
      first_channel += part->dim(-1).constant();
    }
    return inputs.size() > node.inputs.size() ? add_fused(b, std::move(op), inputs, node.output()) : nullptr;
  });
}

std::unique_ptr<Kernel> create_joined_convs(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<JoinedConvsKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
