#include "backends/cpu/microkernels/simd.hpp"

namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

constexpr Microkernels make_table() {
  Microkernels ukernels{
      .lanes = kLanes,
      .mr = kMR,
      .nr = kNR,
      .pack = pack,
      .pack_words = pack_words,
      .gemm_f32 = gemm_f32,
      .gemv_f32 = gemv_f32,
      .weight_formats = weight_formats,
      .byte_dot = ByteDot::kNone,
      .quantize_groups = quantize_groups,
      .pair_rows = pair_rows,
      .scale_rows = scale_rows,
      .gemm_s16 = gemm_s16,
      .quad_type = HWY_ARCH_ARM && kLanes > 1 ? DType::kInt8 : DType::kUInt8,
      .look_up = look_up,
      .requantize = requantize,
      .center_to_pairs = center_to_pairs,
      .center_to_floats = center_to_floats,
      .to_bfloats = to_bfloats,
      .flip_signs = flip_signs,
      .pad_triples = pad_triples,
      .count_from = count_from,
      .winograd_input = winograd_input,
      .winograd_output = winograd_output,
      .finish_scores = finish_scores,
      .weigh_scores = weigh_scores,
      .apply_shares = apply_shares,
      .gemm_unpacked = gemm_unpacked,
      .gemm_thin = gemm_thin,
      .gemm_wide = gemm_wide,
      .gemm_cached = gemm_cached,
      .join_weighted = join_weighted,
      .rotary = rotary,
      .depthwise = depthwise,
      .depthwise_to_bytes = depthwise_to_bytes,
      .grouped = grouped,
      .pool = pool,
      .advance_lstm = advance_lstm,
      .advance_gru = advance_gru,
      .unary = unary,
      .binary = binary,
      .ternary = ternary,
      .find_unary = find_unary,
      .find_binary = find_binary,
      .find_select = find_select,
      .find_cast = find_cast,
      .to_floats = to_floats,
      .from_floats = from_floats,
      .blend = blend,
      .reduce_columns = reduce_columns,
      .find_in_columns = find_in_columns,
      .softmax_columns = softmax_columns,
      .sum_moments = sum_moments,
      .standardize = standardize,
      .find_in_rows = find_in_rows,
      .reduce_rows = reduce_rows,
      .softmax = softmax,
      .norm = norm,
      .transpose = transpose,
      .fast_copy = fast_copy,
  };
#if HWY_TARGET != HWY_SCALAR
  ukernels.pack_paired_rows = pack_paired_rows;
  ukernels.gemm_paired = gemm_paired;
  ukernels.survey_rows = survey_rows;
  ukernels.survey_columns = survey_columns;
  ukernels.winograd_pairs_input = winograd_pairs_input;
  ukernels.winograd_pairs_output = winograd_pairs_output;
  ukernels.pool_bytes = pool_bytes;
#endif
#if REDPOLL_HAS_DOTS && HWY_TARGET != HWY_SCALAR
  ukernels.depthwise_u8s8 = depthwise_u8s8;
#endif
#if HWY_TARGET == HWY_AVX3
  ukernels.depthwise_stack = depthwise_stack;
#endif
#if REDPOLL_HAS_DOTS
  ukernels.gemm_bf16 = gemm_bf16;
  ukernels.gemm_u8s8 = gemm_u8s8;
#endif
#if REDPOLL_X86_VECTORS
  ukernels.gemm_u8s8_clipped = gemm_u8s8_clipped;
  ukernels.clip_rows = clip_rows;
  ukernels.widen_rows = widen_rows;
  ukernels.widen_panel = widen_panel;
  ukernels.sample_density = sample_density;
  ukernels.pack_sparse_rows = pack_sparse_rows;
  ukernels.gemm_sparse = gemm_sparse;
#endif
  return ukernels;
}

}  // namespace

const Microkernels& table() {
  static constexpr Microkernels kTable = make_table();
  return kTable;
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
