#include "ops/core/rotary.hpp"

#include "backends/cpu/attention/strided.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

Task prepare_rotary(const Strided<Rotary>& node, const Context& context, const Call& call) {
  const Rotary& op = node.op;
  const StridedOperand result(call.output(), node.result);
  const int rank = result.shape.size();
  std::vector<StridedOperand> operands;
  operands.reserve(node.views.size());
  for (size_t i = 0; i < node.views.size(); ++i) {
    const bool is_table = op.has_positions && (i == Rotary::kCosines || i == Rotary::kSines);
    operands.emplace_back(call.input(i), node.views[i], is_table ? 2 : rank, call.dims);
  }
  const int64_t pairs = call.dims(op.pairs);
  const Extents rows = result.shape.sub(0, rank - 1);
  const int64_t size = result.shape.back();

  return {[=, &op, &context, &call, operands = std::move(operands)](std::byte*) {
    // Finding a row's operands costs about as much as turning it.
    context.threads.for_ranges(rows.product(), 32 + size / 2, [&](int64_t first, int64_t last, int) {
      Extents index = unravel(first, rows);
      Extents position{0};
      for (int64_t row = first; row < last; ++row, advance(index, rows)) {
        if (op.has_positions) {
          const StridedOperand& positions = operands[Rotary::kPositions];
          position[0] = Rotary::position(call, positions.offset + dot(index, positions.strides),
                                         operands[Rotary::kCosines].rows());
        }
        const Extents& angles = op.has_positions ? position : index;
        const float* x = operands[Rotary::kX].at(index);
        float* y = result.at(index);
        context.ukernels.rotary(
            {operands[Rotary::kCosines].at(angles), operands[Rotary::kSines].at(angles), pairs,
             op.pairing == Pairing::kNeighbours, op.pairing == Pairing::kHalvesOwnAngles ? pairs : 0},
            x, y);
        std::copy(x + 2 * pairs, x + size, y + 2 * pairs);
      }
    });
  }};
}

}  // namespace

std::unique_ptr<Kernel> create_rotary(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_rotary);
}

}  // namespace redpoll::cpu
