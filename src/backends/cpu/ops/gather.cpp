// Gathering and scattering. Constant indices mostly pick long runs, which are then found once.
#include "backends/cpu/creators.hpp"
#include "backends/cpu/ops/picks.hpp"

namespace redpoll::cpu {
namespace {

// The elements that a task moves, if its blocks allow.
constexpr int64_t kTaskElements = 4096;

using Runs = std::vector<Picks::Run>;

void gather_runs(const Picks& picks, const Runs& runs, const Threads& threads, const TensorRef& in,
                 const TensorRef& out) {
  const int64_t size = in.element_size();
  threads.for_ranges(picks.outer, picks.count * picks.block / 2, [&](int64_t first, int64_t last, int) {
    for (int64_t outer = first; outer < last; ++outer) {
      const std::byte* const source = in.address(outer * picks.outer_stride);
      std::byte* const target = out.address(outer * picks.count * picks.block);
      for (const Picks::Run& run : runs)
        copy_bytes(target + run.target * size, source + run.source * size, run.length * size);
    }
  });
}

void gather_picks(const Picks& picks, const Threads& threads, const Call& call) {
  const TensorRef& in = call.input(0);
  const int64_t chunk = std::clamp<int64_t>(kTaskElements / picks.block, 1, std::min(Picks::kChunk, picks.count));
  const int64_t tasks = div_up(picks.count, chunk) * picks.outer;
  threads.for_ranges(tasks, chunk * (picks.block / 2 + 3), [&](int64_t first, int64_t last, int) {
    std::array<int64_t, Picks::kChunk> offsets;
    for (int64_t task = first; task < last;) {
      const int64_t start = task / picks.outer * chunk;
      const int64_t count = std::min(chunk, picks.count - start);
      picks.locate(call.input(1), start, count, offsets.data());
      for (int64_t outer = task % picks.outer; outer < picks.outer && task < last; ++outer, ++task) {
        gather_blocks(in.address(outer * picks.outer_stride), std::span(offsets).first(count), in.element_size(),
                      picks.block, call.output().address((outer * picks.count + start) * picks.block));
      }
    }
  });
}

Task prepare_picked(const Gather& /*op*/, const Picks& picks, Runs runs, const Context& context, const Call& call) {
  return {[picks, runs = std::move(runs), &context, &call](std::byte*) {
    if (runs.empty()) return gather_picks(picks, context.threads, call);
    gather_runs(picks, runs, context.threads, call.input(0), call.output());
  }};
}

using ScatterElements = void (*)(void* target, std::span<const int64_t> offsets, const void* updates);

template <class T, bool kAdds>
void scatter_each(void* target, std::span<const int64_t> offsets, const void* updates) {
  const auto* update = static_cast<const T*>(updates);
  for (const int64_t offset : offsets) {
    T& element = static_cast<T*>(target)[offset];
    element = kAdds ? element + *update++ : *update++;
  }
}

// For the usual cases of blocks of one element, and otherwise null.
ScatterElements element_scatter(std::optional<BinaryKind> combine, DType dtype) {
  const bool adds = combine == BinaryKind::kAdd;
  if (combine && !adds) return nullptr;
  if (dtype == DType::kFloat32) return adds ? scatter_each<float, true> : scatter_each<float, false>;
  if (dtype == DType::kInt32) return adds ? scatter_each<std::uint32_t, true> : scatter_each<std::uint32_t, false>;
  if (dtype == DType::kInt64) return adds ? scatter_each<uint64_t, true> : scatter_each<uint64_t, false>;
  return nullptr;
}

// Later updates must win, so threads share only the outer slices.
Task prepare_picked(const Scatter& op, const Picks& picks, Runs runs, const Context& context, const Call& call) {
  const DType dtype = call.output().dtype;
  const Map combine = op.combine ? context.ukernels.find_binary(*op.combine, dtype) : nullptr;
  const ScatterElements elements = picks.block == 1 ? element_scatter(op.combine, dtype) : nullptr;
  return {[=, runs = std::move(runs), &context, &call](std::byte*) {
    const TensorRef& out = call.output();
    const int64_t size = out.element_size();
    const auto copy = [&](int64_t first, int64_t last, int) {
      const int64_t start = first * kTaskElements;
      std::memcpy(out.address(start), call.input(0).address(start),
                  (std::min(last * kTaskElements, out.count()) - start) * size);
    };
    if (out.data != call.input(0).data)
      context.threads.for_ranges(div_up(out.count(), kTaskElements), kTaskElements / 2, copy);
    const auto update = [&](std::byte* target, const std::byte* source, int64_t count) {
      if (combine == nullptr) return copy_bytes(target, source, count * size);
      in_pieces(count, 2, [=](int64_t first, int64_t part) {
        combine(std::array<const void*, 2>{target + first * size, source + first * size}.data(), target + first * size,
                part);
      });
    };
    context.threads.for_ranges(picks.outer, picks.count * (picks.block + 2), [&](int64_t first, int64_t last, int) {
      std::array<int64_t, Picks::kChunk> offsets;
      for (int64_t outer = first; outer < last; ++outer) {
        std::byte* const target = out.address(outer * picks.outer_stride);
        const std::byte* const updates = call.input(2).address(outer * picks.count * picks.block);
        for (const Picks::Run& run : runs) update(target + run.source * size, updates + run.target * size, run.length);
        for (int64_t start = 0; runs.empty() && start < picks.count; start += Picks::kChunk) {
          const int64_t count = std::min(Picks::kChunk, picks.count - start);
          picks.locate(call.input(1), start, count, offsets.data());
          if (elements != nullptr) elements(target, std::span(offsets).first(count), updates + start * size);
          for (int64_t i = 0; elements == nullptr && i < count; ++i)
            update(target + offsets[i] * size, updates + (start + i) * picks.block * size, picks.block);
        }
      }
    });
  }};
}

template <class OpType>
class PickingKernel final : public Kernel {
 public:
  PickingKernel(const Node& node, Context context)
      : op_(std::static_pointer_cast<const OpType>(node.op)),
        context_(std::move(context)),
        indices_(node.inputs[1]->constant) {}

  Task prepare(const Call& call) const override {
    const Picks picks(op_->addressing, call.input(0).shape, call.input(1).shape);
    return prepare_picked(*op_, picks, indices_ ? picks.find_runs(TensorRef(*indices_)) : Runs(), context_, call);
  }
  bool can_update_in_place() const override { return std::is_same_v<OpType, Scatter>; }

 private:
  std::shared_ptr<const OpType> op_;
  Context context_;
  std::optional<Tensor> indices_;  // If they are constant.
};

bool has_usual_indices(const Node& node) {
  return node.inputs[1]->dtype() == DType::kInt64 || node.inputs[1]->dtype() == DType::kInt32;
}

}  // namespace

std::unique_ptr<Kernel> create_gather(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return has_usual_indices(node) ? std::make_unique<PickingKernel<Gather>>(node, context) : nullptr;
}

std::unique_ptr<Kernel> create_scatter(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const std::optional<BinaryKind>& combine = node.as<Scatter>()->combine;
  const bool has_function = !combine || context.ukernels.find_binary(*combine, node.output()->dtype()) != nullptr;
  return has_usual_indices(node) && has_function ? std::make_unique<PickingKernel<Scatter>>(node, context) : nullptr;
}

}  // namespace redpoll::cpu
