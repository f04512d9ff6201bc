#include "ops/core/quantize.hpp"

#include <cmath>

#include "ops/core/chunks.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

Value* add_elementwise(Builder& b, std::shared_ptr<const Operator> op, Values operands, DType dtype) {
  const Shape& shape = operands[0]->shape();
  for (const Value* parameter : std::span(operands).subspan(1)) {
    Dim fits = parameter->rank() <= operands[0]->rank() ? 1 : 0;
    for (int back = 1; fits != 0 && back <= parameter->rank(); ++back) {
      fits = both(fits, either(equal(parameter->dim(-back), 1), equal(parameter->dim(-back), operands[0]->dim(-back))));
    }
    b.require(fits, "scales or zero points of shape {} do not fit a tensor of shape {}", {parameter->shape(), shape});
  }
  return b.add(std::move(op), std::move(operands), dtype, shape);
}

}  // namespace

Scaling scaling_of(Builder& b, const Quantization& quantization, DType stored, const Shape& shape) {
  const auto operand = [&](const auto& numbers) {
    const Tensor all = Tensor::view(numbers, {std::ssize(numbers)});
    if (std::ranges::count(numbers, numbers.at(0)) == std::ssize(numbers))
      return b.constant(b.memory().copy(Tensor(all.dtype(), {}, all.data())));
    Value* vector = b.constant(b.memory().copy(all));
    if (quantization.block_size > 0) {
      Shape blocks = shape;
      blocks.at(quantization.axis) = ceil_div(shape.at(quantization.axis), quantization.block_size);
      vector = reshape(b, vector, blocks);
    }
    return spread_parameter(b, vector, shape, quantization.axis, quantization.block_size);
  };
  validate(!quantization.scales.empty(), "a quantized tensor has no scale");
  const std::vector<int64_t>& zeros = quantization.zero_points;
  const int64_t first = zeros.empty() ? 0 : zeros[0];
  const bool is_one_number =
      (first == 0 || bits_of(stored) <= 32) && std::ranges::count(zeros, first) == std::ssize(zeros);
  return {operand(quantization.scales),
          is_one_number ? b.scalar(stored, static_cast<double>(first)) : cast(b, operand(zeros), stored)};
}

Value* spread_parameter(Builder& b, Value* parameter, const Shape& shape, int64_t axis, int64_t block_size) {
  if (product(parameter->shape()) == 1) return reshape(b, parameter, {});
  const int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) {
    b.require(equal(product(parameter->shape()), 1), "axis {} is out of range for a tensor of rank {}", {axis, rank});
    return reshape(b, parameter, {});
  }
  const auto along = static_cast<int>((axis + rank) % rank);
  if (block_size <= 0) return along_axis(b, parameter, along, static_cast<int>(rank));
  return gather(b, parameter, div(b, iota(b, shape[along]), b.from_dim(block_size)), along);
}

Value* quantize(Builder& b, Value* x, const Scaling& scaling) {
  validate_integer(scaling.zero, "a zero point");
  validate(bits_of(scaling.zero->dtype()) <= 32, "{} cannot hold quantized values", name_of(scaling.zero->dtype()));
  return add_elementwise(b, std::make_shared<Quantize>(),
                         {cast(b, x, DType::kFloat32), cast(b, scaling.scale, DType::kFloat32), scaling.zero},
                         scaling.zero->dtype());
}

void Quantize::evaluate(const Call& call) const {
  const auto lowest = static_cast<double>(lowest_integer(call.output().dtype));
  const auto highest = static_cast<double>(highest_integer(call.output().dtype));
  map_chunks<double, 3>(call, [&](auto& chunks, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const double stored = std::nearbyint(static_cast<float>(chunks[0][i] / chunks[1][i])) + chunks[2][i];
      chunks[0][i] = stored > lowest ? std::min(stored, highest) : lowest;
    }
  });
}

Value* dequantize(Builder& b, Value* x, const Scaling& scaling) {
  validate_integer(x, "a quantized value");
  validate_same_dtype(x, scaling.zero);
  return add_elementwise(b, std::make_shared<Dequantize>(), {x, scaling.zero, cast(b, scaling.scale, DType::kFloat32)},
                         DType::kFloat32);
}

Value* centered(Builder& b, Value* x, Value* zero, DType sum_type) {
  validate_integer(x, "a quantized value");
  if (zero == nullptr) zero = b.scalar(x->dtype(), 0);
  validate_same_dtype(x, zero);
  return add_elementwise(b, std::make_shared<Dequantize>(), {x, zero}, sum_type);
}

void Dequantize::evaluate(const Call& call) const {
  if (call.inputs.size() == 2) return Binary(BinaryKind::kSub).evaluate(call);
  map_chunks<double, 3>(call, [](auto& chunks, int64_t count) {
    for (int64_t i = 0; i < count; ++i) chunks[0][i] = static_cast<float>(chunks[0][i] - chunks[1][i]) * chunks[2][i];
  });
}

Value* requantize(Builder& b, Value* sums, Value* multiplier, Value* zero) {
  Value* scaled = mul(b, cast(b, sums, DType::kFloat32), cast(b, multiplier, DType::kFloat32));
  return quantize(b, scaled, {b.scalar(DType::kFloat32, 1), zero});
}

Scaling fit_scaling(Builder& b, Value* x) {
  Value* lowest = binary(b, BinaryKind::kMin, reduce(b, ReduceKind::kMin, x, axes_from(x), false), 0.0);
  Value* highest = binary(b, BinaryKind::kMax, reduce(b, ReduceKind::kMax, x, axes_from(x), false), 0.0);
  Value* range = sub(b, highest, lowest);
  Value* scale = select(b, binary(b, BinaryKind::kEqual, range, 0.0), b.scalar(x->dtype(), 1), div(b, range, 255.0));
  return {scale, quantize(b, unary(b, UnaryKind::kNeg, lowest), {scale, b.scalar(DType::kUInt8, 0)})};
}

}  // namespace redpoll
