#include "ops/core/pool.hpp"

#include "backends/cpu/conv/bands.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// Divides each pixel's sums by the number of its taps, a run of pixels with the same number at a time.
void average(const Microkernels& ukernels, const Sliding& sliding, const Sliding::Piece& piece, bool counts_padding) {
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
    ukernels.binary(BinaryKind::kDiv, {sums, false}, {&divisor, true}, sums, (last - first) * row.channels);
  }
}

void pool_piece(const Pool& op, const Microkernels& ukernels, const Sliding& sliding, const Sliding::Piece& piece) {
  ukernels.pool(piece.row, op.kind == PoolKind::kMax ? ReduceKind::kMax : ReduceKind::kSum);
  if (op.kind == PoolKind::kMean || op.kind == PoolKind::kMeanWithPadding)
    average(ukernels, sliding, piece, op.kind == PoolKind::kMeanWithPadding);
}

Task prepare_pool(const Pool& op, const Context& context, const Call& call) {
  const TensorRef& in = call.input(0);
  const TensorRef& out = call.output();
  const Sliding sliding(op.window, call.dims, in.shape, out.shape);
  if (out.dtype == DType::kFloat32) {
    return {[&, sliding](std::byte*) {
      sliding.run(context.threads, in.as<float>(), out.as<float>(),
                  [&](const Sliding::Piece& piece) { pool_piece(op, context.ukernels, sliding, piece); });
    }};
  }
  const Bands bands(sliding, context.threads);
  const auto execute = [&, bands](std::byte* scratch) {
    const int64_t channels = out.shape.back();
    bands.run(
        as_floats(scratch),
        [&](const Bands::Band& band) {
          context.ukernels.to_floats(in.dtype, in.address(band.first * channels), band.pixels, band.count * channels);
        },
        [&](const Sliding::Piece& piece, const Bands::Band&) {
          pool_piece(op, context.ukernels, bands.sliding(), piece);
        },
        [&](const Bands::Band& band) {
          context.ukernels.from_floats(out.dtype, band.pixels, out.address(band.first * channels),
                                       band.count * channels);
        });
  };
  return {execute, bands.scratch_size() * kFloatBytes, "bands"};
}

}  // namespace

std::unique_ptr<Kernel> create_pool(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const bool is_covered = has_kernel(node.output()->dtype()) && node.as<Pool>()->window.rank() <= 2;
  return is_covered ? simple_kernel(node, context, prepare_pool) : nullptr;
}

}  // namespace redpoll::cpu
