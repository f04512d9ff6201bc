#include "ops/pool.hpp"

#include "backends/cpu/creators.hpp"
#include "backends/cpu/sliding.hpp"

namespace redpoll::cpu {
namespace {

// Divides each pixel's sums by the number of its taps, a run of pixels with the same number at a time.
void average(const Kernels& kernels, const Sliding& sliding, const Sliding::Piece& piece, bool counts_padding) {
  const auto taps = [&](const Sliding::Axis& axis, int64_t position) {
    return axis.taps_within(position, counts_padding ? -axis.pad : 0, axis.input + (counts_padding ? axis.pad_end : 0))
        .second;
  };
  const WindowRow& row = piece.row;
  for (int64_t first = row.first, last = first; first < row.last; first = last) {
    const int64_t columns = taps(sliding.horizontal(), first);
    while (last < row.last && taps(sliding.horizontal(), last) == columns) ++last;
    const auto divisor = static_cast<float>(taps(sliding.vertical(), piece.y) * columns);
    float* sums = row.output + first * row.channels;
    kernels.binary(BinaryKind::kDiv, {sums, false}, {&divisor, true}, sums, (last - first) * row.channels);
  }
}

Task prepare_pool(const Pool& op, const Context& context, const Call& call) {
  return {[&op, &context, sliding = Sliding(op.window, call)](std::byte*) {
    sliding.run(context.threads, [&](const Sliding::Piece& piece) {
      context.kernels.pool(piece.row, op.kind == PoolKind::kMax ? ReduceKind::kMax : ReduceKind::kSum);
      if (op.kind == PoolKind::kMean || op.kind == PoolKind::kMeanWithPadding) {
        average(context.kernels, sliding, piece, op.kind == PoolKind::kMeanWithPadding);
      }
    });
  }};
}

}  // namespace

std::unique_ptr<Kernel> create_pool(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const bool is_covered = is_float32(node.output()) && node.as<Pool>()->window.rank() <= 2;
  return is_covered ? simple_kernel(node, context, prepare_pool) : nullptr;
}

}  // namespace redpoll::cpu
