#include "backends/cpu/kernels/simd.hpp"

namespace redpoll::cpu::REDPOLL_TARGET {

const Kernels& table() {
  static constexpr Kernels kTable{
      .lanes = kLanes,
      .tile_rows = kTileRows,
      .panel_width = kPanelWidth,
      .pack = pack,
      .multiply = multiply,
      .depthwise = depthwise,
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
  return kTable;
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
