#include "backends/cpu/microkernels/simd.hpp"

namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

constexpr Kernels make_table() {
  Kernels kernels{
      .lanes = kLanes,
      .tile_rows = kTileRows,
      .panel_width = kPanelWidth,
      .pack = pack,
      .multiply = multiply,
      .pair_rows = pair_rows,
      .scale_rows = scale_rows,
      .multiply_pairs = multiply_pairs,
      .quad_type = HWY_ARCH_ARM && kLanes > 1 ? DType::kInt8 : DType::kUInt8,
      .rescale = rescale,
      .center_to_pairs = center_to_pairs,
      .center_to_floats = center_to_floats,
      .to_bfloats = to_bfloats,
      .flip_signs = flip_signs,
      .winograd_input = winograd_input,
      .winograd_output = winograd_output,
      .weigh_scores = weigh_scores,
      .depthwise = depthwise,
      .depthwise_to_bytes = depthwise_to_bytes,
      .pool = pool,
      .unary = unary,
      .binary = binary,
      .ternary = ternary,
      .to_floats = to_floats,
      .from_floats = from_floats,
      .resize = resize,
      .reduce_columns = reduce_columns,
      .reduce_rows = reduce_rows,
      .softmax = softmax,
      .norm = norm,
      .transpose = transpose,
  };
#if HWY_TARGET != HWY_SCALAR
  kernels.winograd_pairs_input = winograd_pairs_input;
  kernels.winograd_pairs_output = winograd_pairs_output;
#endif
#if REDPOLL_HAS_DOTS
  kernels.multiply_bfloats = multiply_bfloats;
  kernels.multiply_quads = multiply_quads;
#endif
#if REDPOLL_X86_VECTORS
  kernels.multiply_clipped = multiply_clipped;
  kernels.clip_bytes = clip_bytes;
#endif
  return kernels;
}

}  // namespace

const Kernels& table() {
  static constexpr Kernels kTable = make_table();
  return kTable;
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
