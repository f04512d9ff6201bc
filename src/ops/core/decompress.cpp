#include "ops/core/decompress.hpp"

#include <cmath>

#include "base/allowance.hpp"
#include "ops/builder/deferred.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

DType code_type_of(int64_t bits) {
  validate(bits == 2 || bits == 4 || bits == 8, "weights cannot have {} bits", bits);
  return bits == 8 ? DType::kUInt8 : (bits == 4 ? DType::kUInt4 : DType::kUInt2);
}

// Some formats have no narrower type than int8 to hold four-bit weights in.
bool fits_four_bits(const Value* x) {
  if (bits_of(x->dtype()) <= 4) return true;
  return x->dtype() == DType::kInt8 && x->constant &&
         std::ranges::all_of(x->constant->values<std::int8_t>(), [](int code) { return code >= -8 && code < 8; });
}

bool is_all(const Value* value, double number) {
  return value->constant && std::ranges::all_of(TensorRef(*value->constant).to_vector<double>(),
                                                [&](double element) { return element == number; });
}

void decode_blocks(const BlockType& type, const TensorRef& bytes, const TensorRef& out) {
  for (int64_t block = 0, blocks = out.count() / type.weights; block < blocks; ++block) {
    type.decode(bytes.as<std::uint8_t>() + block * type.bytes, out.as<float>() + block * type.weights);
    count_work(4 * type.weights);
  }
}

}  // namespace

Value* decompress(Builder& b, Value* stored) {
  validate_float(stored);
  return b.add(std::make_shared<Decompress>(stored->dtype()), {stored}, DType::kFloat32, stored->shape());
}

Value* decompress(Builder& b, Value* bytes, const BlockType& type) {
  validate(bytes->dtype() == DType::kUInt8 && bytes->rank() == 2 && bytes->dim(1).is_constant() &&
               bytes->dim(1).constant() % type.bytes == 0,
           "{} are no rows of {} blocks", to_string(bytes->type), type.name);
  return b.add(std::make_shared<Decompress>(type), {bytes}, DType::kFloat32,
               {bytes->dim(0), bytes->dim(1).constant() / type.bytes * type.weights});
}

Value* decompress(Builder& b, const QuantizedRows& rows) {
  const DType code = code_type_of(rows.bits);
  validate(rows.bytes->dtype() == DType::kUInt8 && rows.bytes->rank() == 2, "packed weights cannot be {}",
           to_string(rows.bytes->type));
  validate(rows.block >= 1 && rows.length >= 0, "{} weights cannot form blocks of {}", rows.length, rows.block);
  const Dim count = rows.bytes->dim(0);
  b.require(less_equal(div_up(rows.length, 8 / rows.bits), rows.bytes->dim(1)), "{} weights do not fit in {} bytes",
            {rows.length, rows.bytes->dim(1)});
  Values operands{rows.bytes};
  for (Value* parameter : {rows.scales, rows.zero_points}) {
    if (parameter == nullptr) continue;
    operands.push_back(cast(b, reshape(b, parameter, {count, div_up(rows.length, rows.block)}), DType::kFloat32));
  }
  const int64_t block = std::min(rows.block, std::max<int64_t>(rows.length, 1));
  return b.add(std::make_shared<Decompress>(code, block, rows.zero_points != nullptr), std::move(operands),
               DType::kFloat32, {count, rows.length});
}

Value* unpack_codes(Builder& b, Value* bytes, int64_t bits, int64_t length) {
  const Shape one_block{bytes->dim(0), length > 0 ? 1 : 0};
  return decompress(b, {bytes, bits, length, std::max<int64_t>(length, 1), filled(b, DType::kFloat32, one_block, 1),
                        filled(b, DType::kFloat32, one_block, 0)});
}

Value* widen_codes(Builder& b, Value* bytes) {
  const std::span narrow = demand_constant(bytes).values<std::uint8_t>();
  const Extents shape = demand_extents(bytes);
  Tensor wide = b.memory().tensor(DType::kUInt8, {shape[0], 2 * shape[1]});
  Allowance::spend(Cost::kFolded, static_cast<int64_t>(wide.bytes()));
  for (std::uint8_t* next = wide.values<std::uint8_t>().data(); const unsigned byte : narrow) {
    *next++ = (byte & 0x03) | (byte & 0x0C) << 2;
    *next++ = (byte & 0x30) >> 4 | (byte & 0xC0) >> 2;
  }
  return b.constant(wide);
}

void Decompress::evaluate(const Call& call) const {
  const TensorRef& codes = call.input(kCodes);
  const TensorRef& out = call.output();
  if (block_type != nullptr) return decode_blocks(*block_type, codes, out);
  if (!is_quantized()) return Cast(false).evaluate(call);
  const int bits = bits_of(code);
  const int64_t length = out.shape[1];
  auto* next = out.as<float>();
  for (int64_t row = 0, parameter = 0; row < out.shape[0]; ++row) {
    const std::uint8_t* const bytes = codes.as<std::uint8_t>() + row * codes.shape[1];
    for (int64_t first = 0; first < length; first += block, ++parameter) {
      const float scale = call.input(kScales).as<float>()[parameter];
      const float zero = has_zero_points ? call.input(kZeroPoints).as<float>()[parameter] : 1 << (bits - 1);
      for (int64_t bit = first * bits, end = std::min(first + block, length) * bits; bit < end; bit += bits)
        *next++ = (static_cast<float>(bytes[bit >> 3] >> (bit & 7) & ((1 << bits) - 1)) - zero) * scale;
    }
    count_work(2 * length);
  }
}

Tensor Decompress::expand(std::span<Value* const> inputs, const Extents& shape, const MemoryBudget& memory) const {
  Tensor result = memory.tensor(DType::kFloat32, shape.to_vector());
  Allowance::spend(Cost::kFolded, static_cast<int64_t>(result.bytes()));
  std::array<TensorRef, 4> operands{TensorRef(result)};
  for (size_t i = 0; i < input_count(); ++i) operands.at(i + 1) = TensorRef(*inputs[i]->constant);
  const std::array<const TensorRef*, 4> all{&operands[0], &operands[1], &operands[2], &operands[3]};
  DimValues no_symbols;
  if (result.size() > 0) evaluate({std::span(all).subspan(1, input_count()), std::span(all).first(1), no_symbols});
  return result;
}

void PackCodes::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const int64_t length = in.shape[1];
  // Flipping a signed number's own sign bit adds half of its range.
  const int own_bits = std::min(bits_of(in.dtype), bits);
  const int mask = (1 << own_bits) - 1;
  const int sign = is_signed_integer(in.dtype) ? 1 << (own_bits - 1) : 0;
  const int rest = sign != 0 ? (1 << (bits - 1)) - sign : 0;
  const int64_t row_bytes = call.output().shape[1];
  // Runs of a fixed length let the compiler use vectors.
  std::array<std::uint8_t, 128> run{};
  for (int64_t row = 0; row < in.shape[0]; ++row) {
    for (int64_t first = 0; first < length; first += std::ssize(run)) {
      const int64_t count = std::min<int64_t>(std::ssize(run), length - first);
      std::copy_n(in.as<std::uint8_t>() + row * length + first, count, run.begin());
      for (std::uint8_t& code : run) code = ((code & mask) ^ sign) + rest;
      for (size_t i = 0; bits == 4 && i < run.size() / 2; ++i) run[i] = run[2 * i] | run[2 * i + 1] << 4;
      std::copy_n(run.begin(), div_up(count * bits, 8),
                  call.output().as<std::uint8_t>() + row * row_bytes + first * bits / 8);
    }
    count_work(length);
  }
}

Value* dequantize_blocks(Builder& b, Value* x, Value* scales, Value* zero_points, int64_t axis, int64_t block) {
  validate(is_integer(x->dtype()) && bits_of(x->dtype()) <= 8, "blocks cannot hold {}", name_of(x->dtype()));
  validate(block >= 1, "the block size cannot be {}", block);
  const int along = x->axis(axis);
  const int64_t length = demand_extents(x)[along];
  Shape blocks = x->shape();
  blocks[along] = div_up(length, block);
  const auto spread = [&](Value* parameter) {
    parameter = broadcast_to(b, parameter, blocks);
    validate(parameter->rank() == x->rank(), "the scales or zero points have more axes than the tensor");
    b.require(equal(product(parameter->shape()), product(blocks)), "scales or zero points of shape {} are not {}",
              {parameter->shape(), blocks});
    return move_axis(b, parameter, along, -1);
  };

  const int bits = fits_four_bits(x) ? 4 : 8;
  const double middle = 1 << (bits - 1);
  const double gained = is_signed_integer(x->dtype()) ? middle : 0;
  if (zero_points == nullptr) zero_points = b.scalar(DType::kFloat32, 0);
  zero_points =
      is_all(zero_points, middle - gained) ? nullptr : spread(add(b, cast(b, zero_points, DType::kFloat32), gained));

  Value* turned = move_axis(b, x, along, -1);
  Value* rows = flatten(b, turned, x->rank() - 1);
  Value* bytes =
      b.add(std::make_shared<PackCodes>(bits), {rows}, DType::kUInt8, {rows->dim(0), div_up(length, 8 / bits)});
  Value* real = decompress(b, {bytes, bits, length, block, spread(scales), zero_points});
  return move_axis(b, reshape(b, real, turned->shape()), -1, along);
}

void FakeQuantize::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const int64_t length = in.shape.back();
  for (int64_t row = 0; row < in.count(); row += length) {
    for (int64_t first = 0; first < length; first += group) {
      const std::span x(in.as<float>() + row + first, std::min(group, length - first));
      float largest = 0;
      for (const float element : x) largest = std::max(largest, std::abs(element));
      const bool is_finite = std::ranges::all_of(x, [](float element) { return std::isfinite(element); });
      const float inverse = largest > kSmallestInt8Group ? 127 / largest : 0;
      auto* y = call.output().as<float>() + row + first;
      for (const float element : x) *y++ = is_finite ? std::nearbyint(element * inverse) * (largest / 127) : NAN;
    }
    count_work(8 * length);
  }
}

int64_t group_size_for(const Decompress& weights, int64_t length) {
  if (weights.block >= length || weights.block % 32 == 0) return 32;
  return weights.block % 16 == 0 ? 16 : 0;
}

int64_t rounding_span_for(const Decompress& weights, int64_t length) {
  return weights.block_type != nullptr ? weights.block_type->weights : group_size_for(weights, length);
}

Value* round_for(Builder& b, Value* x, const Value* weights) {
  const auto* op = weights->made_by<Decompress>();
  const int64_t group = op != nullptr && op->is_quantized() ? rounding_span_for(*op, weights->dim(1).constant()) : 0;
  if (group == 0 || x->dtype() != DType::kFloat32 || x->rank() < 2) return x;
  return b.add(std::make_shared<FakeQuantize>(group), {x}, DType::kFloat32, x->shape());
}

}  // namespace redpoll
