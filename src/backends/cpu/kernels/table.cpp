#include "backends/cpu/kernels/simd.hpp"

namespace redpoll::cpu::REDPOLL_TARGET {

const Kernels& table() {
  static constexpr Kernels kTable {
    .lanes = kLanes, .tile_rows = kTileRows, .panel_width = kPanelWidth, .pack = pack, .multiply = multiply,
    .multiply_pairs = multiply_pairs,
#if REDPOLL_HAS_QUADS
    .multiply_quads = multiply_quads,
#endif
    .quad_type = HWY_ARCH_ARM && HWY_TARGET != HWY_SCALAR ? DType::kInt8 : DType::kUInt8, .rescale = rescale,
    .center_to_pairs = center_to_pairs, .center_to_floats = center_to_floats, .flip_signs = flip_signs,
    .winograd_input = winograd_input, .winograd_output = winograd_output, .weigh_scores = weigh_scores,
    .depthwise = depthwise, .pool = pool, .unary = unary, .binary = binary, .ternary = ternary, .to_floats = to_floats,
    .from_floats = from_floats, .resize = resize, .reduce_columns = reduce_columns, .reduce_rows = reduce_rows,
    .softmax = softmax, .norm = norm, .transpose = transpose,
  };
  return kTable;
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
