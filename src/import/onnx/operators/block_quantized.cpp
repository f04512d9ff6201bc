// The operators of com.microsoft whose weights have a scale for each block.
#include "import/onnx/operators/tables.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

// The accuracy level at which a file lets the left operand be rounded to int8.
constexpr int64_t kInt8Accuracy = 4;

int64_t code_bits(const Operation& n) {
  const int64_t bits = n.integer("bits", 4);
  validate(bits >= 2 && bits <= 8, "weights cannot have {} bits", bits);
  if (8 % bits != 0) fail<UnsupportedError>("weights of {} bits", bits);
  return bits;
}

// From bytes of [rows, any]. Zero points are floats, or are packed as the codes are, or are null.
Value* packed_rows(Builder& b, QuantizedRows rows) {
  validate(rows.block >= 1, "the block size cannot be {}", rows.block);
  if (rows.zero_points != nullptr && !is_float(rows.zero_points->dtype())) {
    rows.zero_points = unpack_codes(b, reshape_inferring(b, rows.zero_points, {rows.bytes->dim(0), -1}), rows.bits,
                                    div_up(rows.length, rows.block));
  }
  if (rows.bits > 2 || !rows.bytes->constant || rows.bytes->dtype() != DType::kUInt8) return decompress(b, rows);
  rows.bytes = widen_codes(b, rows.bytes);
  rows.bits = 4;
  if (rows.zero_points == nullptr) rows.zero_points = filled(b, DType::kFloat32, rows.scales->shape(), 2);
  return decompress(b, rows);
}

Values lower_matmul_nbits(Builder& b, const Operation& n) {
  if (n.optional(4) != nullptr) fail<UnsupportedError>("g_idx");
  if (n.flag("weight_prepacked")) fail<UnsupportedError>("weights that are packed for CUDA");
  const int64_t columns = n.integer("N");
  const int64_t length = n.integer("K");
  validate(columns >= 0 && length >= 0, "the weights cannot be {} by {}", length, columns);
  Value* x = cast(b, n[0], DType::kFloat32);
  Value* y = nullptr;
  if (product(n[1]->shape()) == 0) {  // The projection is left out.
    Shape shape = x->shape();
    b.require_equal(x->dim(-1), length, "the input has rows of {}, but K is {}", {x->dim(-1), length});
    shape.back() = columns;
    y = filled(b, DType::kFloat32, shape, 0);
  } else {
    Value* weights = packed_rows(b, {reshape_inferring(b, n[1], {columns, -1}), code_bits(n), length,
                                     n.integer("block_size"), n[2], n.optional(3)});
    if (n.integer("accuracy_level", 0) == kInt8Accuracy && n[1]->constant) x = round_for(b, x, weights);
    y = matmul(b, x, transpose_matrices(b, weights));
  }
  if (n.optional(5) != nullptr) y = add(b, y, cast(b, n[5], DType::kFloat32));
  return {cast(b, y, n[0]->dtype())};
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
    {"com.microsoft.MatMulNBits", lower_matmul_nbits, "K N accuracy_level bits block_size weight_prepacked"},
};

}  // namespace

OperatorTable block_quantized_operators() { return kBlockQuantizedTable; }

}  // namespace redpoll::onnx
