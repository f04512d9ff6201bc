// The operators of com.microsoft whose weights have a scale for each block.
#include "import/onnx/operators/block_quantized.hpp"

#include <numeric>

#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

int64_t code_bits(const Operation& n) {
  const int64_t bits = n.integer("bits", 4);
  validate(bits >= 2 && bits <= 8, "weights cannot have {} bits", bits);
  if (8 % bits != 0) fail<UnsupportedError>("weights of {} bits", bits);
  return bits;
}

// Floats of [rows, blocks], or null.
Value* unpacked_zero_points(Builder& b, const QuantizedRows& rows) {
  validate(rows.block >= 1, "the block size cannot be {}", rows.block);
  const int64_t blocks = div_up(rows.length, rows.block);
  if (rows.zero_points == nullptr) return nullptr;
  if (is_float(rows.zero_points->dtype())) return reshape(b, rows.zero_points, {rows.bytes->dim(0), blocks});
  return unpack_codes(b, reshape_inferring(b, rows.zero_points, {rows.bytes->dim(0), -1}), rows.bits, blocks);
}

// GPTQ quantizes the rows of a matrix in an order of its own, and `groups` then names the block of each. Usually every
// block is still full, so that the weights can stay compressed if they and the activations `x` are put in that order.
Value* regrouped_rows(Builder& b, const QuantizedRows& rows, Value* groups, Value*& x) {
  const std::vector<int64_t> blocks = demand_integers(groups);
  validate(std::ssize(blocks) >= rows.length, "g_idx has {} elements, but K is {}", blocks.size(), rows.length);
  Value* zero_points = unpacked_zero_points(b, rows);
  std::vector<int64_t> order(rows.length);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return blocks[i]; });
  bool are_full = true;
  for (int64_t i = 0; i < rows.length; ++i) {
    validate(blocks[i] >= 0 && blocks[i] < div_up(rows.length, rows.block), "g_idx cannot hold {}", blocks[i]);
    are_full = are_full && blocks[order[i]] == i / rows.block;
  }
  if (are_full && std::ranges::is_sorted(order)) return packed_rows(b, rows);

  const Shape shape{rows.bytes->dim(0), div_up(rows.length, rows.block)};
  Value* scales = cast(b, reshape(b, rows.scales, shape), DType::kFloat32);
  zero_points = zero_points != nullptr ? cast(b, zero_points, DType::kFloat32)
                                       : filled(b, DType::kFloat32, shape, 1 << (rows.bits - 1));
  Value* codes = unpack_codes(b, rows.bytes, rows.bits, rows.length);
  if (!are_full) {
    groups = b.integers(std::span(blocks).first(rows.length));
    return mul(b, sub(b, codes, gather(b, zero_points, groups, 1)), gather(b, scales, groups, 1));
  }
  x = gather(b, x, b.integers(order), -1);
  codes = cast(b, gather(b, codes, b.integers(order), 1), rows.bits == 8 ? DType::kUInt8 : DType::kUInt4);
  return dequantize_blocks(b, codes, scales, zero_points, 1, rows.block);
}

Values lower_matmul_nbits(Builder& b, const Operation& n) {
  if (n.flag("weight_prepacked")) fail<UnsupportedError>("weights that are packed for CUDA");
  const int64_t columns = n.integer("N");
  const int64_t length = n.integer("K");
  validate(columns >= 0 && length >= 0, "the weights cannot be {} by {}", length, columns);
  Value* x = cast(b, n[0], DType::kFloat32);
  b.require_equal(x->dim(-1), length, "the input has rows of {}, but K is {}", {x->dim(-1), length});
  Value* y = nullptr;
  if (product(n[1]->shape()) == 0) {  // The projection is left out.
    Shape shape = x->shape();
    shape.back() = columns;
    y = filled(b, DType::kFloat32, shape, 0);
  } else {
    const QuantizedRows rows{
        reshape_inferring(b, n[1], {columns, -1}), code_bits(n), length, n.integer("block_size"), n[2], n.optional(3)};
    Value* weights = n.optional(4) != nullptr ? regrouped_rows(b, rows, n[4], x) : packed_rows(b, rows);
    if (allows_int8(n) && n[1]->constant) x = round_for(b, x, weights);
    y = matmul(b, x, transpose_matrices(b, weights));
  }
  if (n.optional(5) != nullptr) y = add(b, y, cast(b, n[5], DType::kFloat32));
  return {cast(b, y, n[0]->dtype())};
}

// The two numbers that each byte stands for in one of bitsandbytes' types, the one in its high half first.
Value* bnb4_pairs(Builder& b, int64_t type) {
  constexpr std::array<std::array<float, 16>, 2> kLevels{{
      // FP4, as shares of its largest value.
      {0, 0.0625F / 12, 8.0F / 12, 1, 4.0F / 12, 6.0F / 12, 2.0F / 12, 3.0F / 12,  //
       -0.0F, -0.0625F / 12, -8.0F / 12, -1, -4.0F / 12, -6.0F / 12, -2.0F / 12, -3.0F / 12},
      // NF4, the quantiles of a normal distribution.
      {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,  //
       0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
  }};
  if (type < 0 || type >= std::ssize(kLevels)) fail<UnsupportedError>("quant_type {}", type);
  Value* levels = b.constant(b.memory().copy(Tensor::view(kLevels[type], {16})));
  const auto spread = [&](int axis) { return broadcast_to(b, along_axis(b, levels, axis, 2), {16, 16}); };
  return reshape(b, stack(b, {spread(0), spread(1)}, 2), {256, 2});
}

// The blocks run through the whole matrix, and take no notice of where its rows end.
Values lower_matmul_bnb4(Builder& b, const Operation& n) {
  const int64_t columns = n.integer("N");
  const int64_t length = n.integer("K");
  const int64_t block = n.integer("block_size");
  validate(columns >= 0 && length >= 0, "the weights cannot be {} by {}", length, columns);
  validate(block >= 2 && block % 2 == 0, "the block size cannot be {}", block);
  validate(n[1]->dtype() == DType::kUInt8, "packed weights cannot be {}", name_of(n[1]->dtype()));
  const int64_t count = checked_mul(columns, length);
  const int64_t blocks = div_up(count, block);
  Value* bytes = reshape(b, n[1], {div_up(count, 2)});
  bytes = pad(b, bytes, {0}, {checked_mul(blocks, block / 2) - div_up(count, 2)});
  Value* levels = reshape(b, gather(b, bnb4_pairs(b, n.integer("quant_type")), bytes, 0), {blocks, block});
  Value* weights = mul(b, levels, reshape(b, cast(b, n[2], DType::kFloat32), {blocks, 1}));
  weights = slice_axis(b, reshape(b, weights, {product(weights->shape())}), 0, 0, count);
  weights = reshape(b, weights, {columns, length});
  if (n.flag("transB", true)) weights = transpose_matrices(b, weights);
  return {cast(b, matmul(b, cast(b, n[0], DType::kFloat32), weights), n[0]->dtype())};
}

// Bytes hold their codes along the last axis.
Value* table_of_bytes(Builder& b, const Operation& n, int along, int64_t block) {
  const int last = n[0]->rank() - 1;
  validate(along == last, "the blocks of bytes must run along the last axis, not axis {}", along);
  const int64_t bits = code_bits(n);
  const int64_t length = checked_mul(demand_extents(n[0]).back(), 8 / bits);
  Shape shape = n[0]->shape();
  shape.back() = length;
  return reshape(b, packed_rows(b, {flatten(b, n[0], last), bits, length, block, n[2], n.optional(3)}), shape);
}

// Rows of small floats are picked first, and then scaled.
Value* gather_floats(Builder& b, const Operation& n, Value* indices, int axis, int along, int64_t block) {
  Shape blocks = n[0]->shape();
  const int64_t length = demand_extents(n[0])[along];
  if (block == 0) block = std::max<int64_t>(length, 1);
  validate(block >= 1, "the block size cannot be {}", block);
  blocks[along] = div_up(length, block);
  Value* scales = broadcast_to(b, cast(b, n[2], DType::kFloat32), blocks);
  Value* picked = cast(b, gather(b, n[0], indices, axis), DType::kFloat32);
  if (axis == along) return mul(b, picked, gather(b, scales, div(b, indices, b.from_dim(block)), axis));
  const int moved = along < axis ? along : along + indices->rank() - 1;
  return mul(b, picked, spread_parameter(b, gather(b, scales, indices, axis), picked->shape(), moved, block));
}

Values lower_gather_blocks(Builder& b, const Operation& n) {
  const int axis = n[0]->axis(n.integer("gather_axis", 0));
  const int along = n[0]->axis(n.integer("quantize_axis", 1));
  const int64_t block = n.integer("block_size", 128);
  validate(n[0]->dtype() != DType::kUInt8 || axis == 0, "bytes are gathered along axis 0, not {}", axis);
  validate_integer(n[1], "an index");

  // An index that is out of range gives zeros.
  Value* indices = cast(b, n[1], DType::kInt64);
  Value* count = b.from_dim(n[0]->dim(axis));
  Value* zero = b.from_dim(0);
  indices = select(b, binary(b, BinaryKind::kLess, indices, zero), add(b, indices, count), indices);
  Value* inside = clamp(b, indices, zero, b.from_dim(n[0]->dim(axis) - 1));
  Value* rows = nullptr;
  if (is_float(n[0]->dtype())) {
    rows = gather_floats(b, n, inside, axis, along, block);
  } else {
    Value* table = n[0]->dtype() == DType::kUInt8 ? table_of_bytes(b, n, along, block)
                                                  : dequantize_blocks(b, n[0], n[2], n.optional(3), along, block);
    rows = gather(b, table, inside, axis);
  }
  Shape flags = indices->shape();
  flags.resize(rows->rank() - axis, 1);
  Value* is_valid = reshape(b, binary(b, BinaryKind::kEqual, inside, indices), flags);
  return {cast(b, select(b, is_valid, rows, b.scalar(DType::kFloat32, 0)), n[2]->dtype())};
}

constexpr OperatorEntry kBlockQuantizedTable[] = {
    {"com.microsoft.GatherBlockQuantized", lower_gather_blocks, "bits block_size gather_axis quantize_axis"},
    {"com.microsoft.MatMulBnb4", lower_matmul_bnb4, "K N block_size quant_type training_mode transB"},
    {"com.microsoft.MatMulNBits", lower_matmul_nbits, "K N accuracy_level bits block_size weight_prepacked"},
};

}  // namespace

Value* packed_rows(Builder& b, QuantizedRows rows) {
  rows.zero_points = unpacked_zero_points(b, rows);
  if (rows.bits > 2 || !rows.bytes->constant || rows.bytes->dtype() != DType::kUInt8) return decompress(b, rows);
  rows.bytes = widen_codes(b, rows.bytes);
  rows.bits = 4;
  if (rows.zero_points == nullptr) rows.zero_points = filled(b, DType::kFloat32, rows.scales->shape(), 2);
  return decompress(b, rows);
}

OperatorTable block_quantized_operators() { return kBlockQuantizedTable; }

}  // namespace redpoll::onnx
