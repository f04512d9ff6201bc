#include "ops/core/movement.hpp"

#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// What one core moves in a cycle between its outer caches.
constexpr int64_t kBytesPerCycle = 8;

Task prepare_movement(const Movement& op, const Context& context, const Call& call) {
  std::vector<std::pair<const TensorRef*, StridedCopy>> copies;
  for (const Move& move : op.plan(call)) {
    copies.emplace_back(move.source, StridedCopy(move.shape, move.from, move.to, call.output().element_size(),
                                                 context.ukernels.transpose_tile));
  }
  return {[&context, &call, copies = std::move(copies)](std::byte*) {
    for (const auto& entry : copies) {
      const StridedCopy& copy = entry.second;
      context.threads.for_ranges(
          copy.parts(), copy.bytes_per_part() / kBytesPerCycle,
          [&](int64_t first, int64_t last, int) { copy.run(entry.first->data, call.output().data, first, last); });
    }
  }};
}

}  // namespace

std::unique_ptr<Kernel> create_movement(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_movement);
}

}  // namespace redpoll::cpu
