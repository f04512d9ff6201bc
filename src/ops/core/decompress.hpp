// Weights in the forms that files keep them in. A backend multiplies by such a matrix without ever expanding it whole.
#pragma once

#include "ops/builder/builder.hpp"
#include "ops/core/block_types.hpp"

namespace redpoll {

/// A float32 matrix from its stored form.
///
/// Floats are one input of the matrix's own shape. Integer codes stand for (code - zero point) * scale, where each
/// `block` neighbours in a row share a scale and a zero point. Codes narrower than a byte fill it from its low bits.
/// Blocks of a BlockType hold their own scales, so their bytes are the only input.
struct Decompress final : Operator {
  enum Input : size_t {
    kCodes,       ///< Floats, or uint8 of [rows, bytes]. A row may have bytes to spare.
    kScales,      ///< float32 of [rows, blocks].
    kZeroPoints,  ///< The same. Without them, the zero point is the middle of the codes' range.
  };

  explicit Decompress(DType code_type, int64_t block_size = 0, bool with_zero_points = false)
      : code(code_type), block(block_size), has_zero_points(with_zero_points) {}
  explicit Decompress(const BlockType& type) : Decompress(DType::kUInt8, type.group) { block_type = &type; }
  std::string_view name() const override { return "Decompress"; }
  bool is_foldable() const override { return false; }  // The settle_weights pass decides.
  void evaluate(const Call& call) const override;

  bool is_quantized() const { return block > 0; }
  bool has_form_of(const Decompress& other) const {
    return code == other.code && block == other.block && block_type == other.block_type;
  }
  size_t input_count() const { return !is_quantized() || block_type != nullptr ? 1 : (has_zero_points ? 3 : 2); }

  /// The result for inputs that are constants.
  Tensor expand(std::span<Value* const> inputs, const Extents& shape, const MemoryBudget& memory) const;

  DType code;  ///< A float type, or an unsigned one of 2, 4 or 8 bits.
  int64_t block;
  bool has_zero_points;
  const BlockType* block_type = nullptr;
};

/// From a matrix of floats.
Value* decompress(Builder& b, Value* stored);

/// From uint8 of [rows, bytes], where a row is whole blocks.
Value* decompress(Builder& b, Value* bytes, const BlockType& type);

struct QuantizedRows {
  Value* bytes;
  int64_t bits;
  int64_t length;  ///< Of a row, in codes.
  int64_t block;
  Value* scales;
  Value* zero_points = nullptr;
};
Value* decompress(Builder& b, const QuantizedRows& rows);

/// The unsigned numbers of `bits` that the bytes of each row hold, as float32 of [rows, length].
Value* unpack_codes(Builder& b, Value* bytes, int64_t bits, int64_t length);

/// A constant matrix of two-bit codes as the same numbers in four bits, which backends have kernels for.
Value* widen_codes(Builder& b, Value* bytes);

/// A matrix of integers of at most 8 bits, as the bytes that Decompress takes. Signed ones gain 2^(bits - 1).
struct PackCodes final : Operator {
  explicit PackCodes(int code_bits) : bits(code_bits) {}
  std::string_view name() const override { return "PackCodes"; }
  void evaluate(const Call& call) const override;

  int bits;  ///< 4 or 8.
};

/// (x - zero point) * scale, for integers of at most 8 bits with a constant shape. The parameters broadcast against a
/// tensor like `x` that has one entry for each block along `axis`. `zero_points` may be null for 0, or be floats.
Value* dequantize_blocks(Builder& b, Value* x, Value* scales, Value* zero_points, int64_t axis, int64_t block);

/// Rounds each `group` neighbours along the last axis to whole multiples of 1/127 of the largest among them. A group
/// with an infinity or a NaN becomes NaN. This is how a file lets a product with quantized weights run in int8.
struct FakeQuantize final : Operator {
  explicit FakeQuantize(int64_t group_size) : group(group_size) {}
  std::string_view name() const override { return "FakeQuantize"; }
  void evaluate(const Call& call) const override;

  int64_t group;
};

/// Groups of 32 where they lie within the blocks of these weights, else of 16, else 0. Backends serve those two sizes.
int64_t group_size_for(const Decompress& weights, int64_t length);

/// How many activations are rounded together for these weights: a whole block of a BlockType, as GGUF's own runtime has
/// it, and otherwise a group.
int64_t rounding_span_for(const Decompress& weights, int64_t length);

/// The left operand for a product with the transpose of `weights`, rounded if those are quantized rows that allow it.
Value* round_for(Builder& b, Value* x, const Value* weights);

}  // namespace redpoll
