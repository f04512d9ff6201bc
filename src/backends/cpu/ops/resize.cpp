#include "ops/core/resize.hpp"

#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// The scale is an operand, so the taps are worked out on each run. They are one line's worth, and serve every line.
void find_taps(const Resize& op, const Call& call, int64_t inner, std::span<ResizeTaps> table) {
  for (ResizeTaps& taps : table) {
    taps.count = 0;
    op.for_each_tap(call, &taps - table.data(), [&](int64_t index, double weight) {
      taps.offsets[taps.count] = index * inner;
      taps.weights[taps.count++] = static_cast<float>(weight);
    });
    taps.base = taps.count == 0 ? op.how.outside : -0.0F;
  }
}

Task prepare_resize(const Resize& op, const Context& context, const Call& call) {
  const AxisSplit from(call.input(0).shape, op.axis);
  const AxisSplit to(call.output().shape, op.axis);
  const auto execute = [&op, &context, &call, from, to](std::byte* scratch) {
    const std::span table(reinterpret_cast<ResizeTaps*>(scratch), to.length);
    find_taps(op, call, to.inner, table);
    context.threads.for_ranges(to.outer * to.length, to.inner / 4 + 4, [&](int64_t first, int64_t last, int) {
      while (first < last) {
        const int64_t position = first % to.length;
        const int64_t count = std::min(last - first, to.length - position);
        context.ukernels.resize(call.input(0).as<float>() + first / to.length * from.length * from.inner,
                                &table[position], count, to.inner, call.output().as<float>() + first * to.inner);
        first += count;
      }
    });
  };
  return {execute, checked_mul(to.length, sizeof(ResizeTaps))};
}

}  // namespace

std::unique_ptr<Kernel> create_resize(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const bool is_covered = is_float32(node.output()) && !node.as<Resize>()->how.antialias;
  return is_covered ? simple_kernel(node, context, prepare_resize) : nullptr;
}

}  // namespace redpoll::cpu
