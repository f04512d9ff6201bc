#include "ops/core/movement.hpp"

#include "backends/cpu/attention/strided.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// What one core moves in a cycle between its outer caches.
constexpr int64_t kBytesPerCycle = 8;

Task prepare_moves(const std::vector<Move>& moves, const Context& context, const Call& call) {
  std::vector<std::pair<const TensorRef*, StridedCopy>> copies;
  for (const Move& move : moves) {
    copies.emplace_back(move.source, StridedCopy(move.shape, move.from, move.to, call.output().element_size(),
                                                 context.ukernels.fast_copy));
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

Task prepare_movement(const Movement& op, const Context& context, const Call& call) {
  return prepare_moves(op.plan(call), context, call);
}

Task prepare_concat_of_views(const Strided<Concat>& op, const Context& context, const Call& call) {
  std::vector<Move> moves;
  Layout to{dense_strides(call.output().shape)};
  for (size_t i = 0; i < op.views.size(); ++i) {
    const StridedOperand part(call.input(i), op.views[i], call.output().rank(), call.dims);
    moves.push_back({part.tensor, part.shape, {part.strides, part.offset}, to});
    to.offset += part.shape[op.op.axis] * to.strides[op.op.axis];
  }
  return prepare_moves(moves, context, call);
}

}  // namespace

std::unique_ptr<Kernel> create_movement(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_movement);
}

std::unique_ptr<Kernel> create_concat_of_views(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_concat_of_views);
}

}  // namespace redpoll::cpu
