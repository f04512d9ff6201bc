#include "import/onnx/operators/quantized.hpp"

#include <cctype>

#include "import/onnx/operators/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

// Inputs 1 and 2, spread as the attributes say.
Scaling declared_scaling(Builder& b, const Operation& n, DType stored) {
  const auto spread = [&](Value* x) {
    return spread_parameter(b, x, n[0]->shape(), n.integer("axis", 1), n.integer("block_size", 0));
  };
  return {spread(n[1]), n.optional(2) != nullptr ? spread(n[2]) : b.scalar(stored, 0)};
}

// Small floats in whole blocks. With an axis of their own, the scales need not be written out for every element.
Value* scale_whole_blocks(Builder& b, const Operation& n, int axis, int64_t block) {
  Shape shape = n[0]->shape();
  shape[axis] = floor_div(shape[axis], block);
  const auto by_block = [&](Value* x) {
    return unsqueeze(b, reshape(b, cast(b, x, DType::kFloat32), shape), {axis + 1});
  };
  Shape split = shape;
  split.insert(split.begin() + axis + 1, block);
  Value* y = reshape(b, cast(b, n[0], DType::kFloat32), split);
  if (n.optional(2) != nullptr) y = sub(b, y, by_block(n[2]));
  return reshape(b, mul(b, y, by_block(n[1])), n[0]->shape());
}

Value* real_values(Builder& b, const Operation& n) {
  const int64_t block = n.integer("block_size", 0);
  const bool has_codes = is_integer(n[0]->dtype());
  if (block > 0 && n[0]->constant && product(n[1]->shape()) != 1) {
    const int axis = n[0]->axis(n.integer("axis", 1));
    if (has_codes && bits_of(n[0]->dtype()) <= 8) return dequantize_blocks(b, n[0], n[1], n.optional(2), axis, block);
    if (!has_codes && n[0]->dim(axis).constant() % block == 0) return scale_whole_blocks(b, n, axis, block);
  }
  const Scaling scaling = declared_scaling(b, n, n[0]->dtype());
  const auto wide = [&](Value* x) { return cast(b, x, DType::kFloat32); };
  return has_codes ? dequantize(b, n[0], scaling) : mul(b, sub(b, wide(n[0]), wide(scaling.zero)), wide(scaling.scale));
}

Values lower_dynamic_quantize(Builder& b, const Operation& n) {
  const Scaling scaling = fit_scaling(b, n[0]);
  return {quantize(b, n[0], scaling), scaling.scale, scaling.zero};
}

Value* centered_along(Builder& b, Value* x, Value* zero, int64_t axis) {
  return centered(b, x, along(b, zero, x, axis));
}

Values lower_conv_integer(Builder& b, const Operation& n) {
  return {
      convolve(b, n, centered_along(b, n[0], n.optional(2), 1), centered_along(b, n[1], n.optional(3), 0), nullptr)};
}

Values lower_matmul_integer(Builder& b, const Operation& n) {
  return {integer_product(b, n[0], n.optional(2), n[1], n.optional(3))};
}

Values lower_qlinear_matmul(Builder& b, const Operation& n) {
  // The scales broadcast against a matrix, so the axis that a vector lacks is dropped only at the end.
  std::vector<int64_t> lacking;
  const auto matrix = [&](Value* x, int64_t axis) {
    return x->rank() == 1 ? unsqueeze(b, x, {lacking.emplace_back(axis)}) : x;
  };
  Value* sums = integer_product(b, matrix(n[0], -2), n[2], matrix(n[3], -1), n[5]);
  Value* multiplier = multiplier_of(b, along(b, n[1], sums, -2), along(b, n[4], sums, -1), along(b, n[6], sums, -2));
  return {squeeze(b, requantize(b, sums, multiplier, along(b, n[7], sums, -2)), lacking)};
}

const BlockType& block_type_of(const std::string& format) {
  for (const std::span<const BlockType> types : {block_types(), rare_block_types()}) {
    for (const BlockType& type : types) {
      std::string name = text("gguf:{}", type.name);
      for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      if (name == format && type.group > 0) return type;
    }
  }
  fail<UnsupportedError>("format '{}'", format);
}

Values lower_dequantize_packed(Builder& b, const Operation& n) {
  const BlockType& type = block_type_of(n.text("format"));
  const Extents shape(n.required_integers("shape"));
  checked_count(shape);
  validate(!shape.empty() && shape.back() % type.weights == 0, "the shape {} has no rows of {} blocks",
           to_string(shape), type.name);
  const DType dtype = n.dtype("output_dtype", DType::kFloat32);
  validate(is_float(dtype) && size_of(dtype) > 1, "the result cannot be {}", name_of(dtype));
  const Shape rows{checked_count(shape.sub(0, shape.size() - 1)), checked_mul(shape.back() / type.weights, type.bytes)};
  return {cast(b, reshape(b, decompress(b, reshape(b, n[0], rows), type), to_shape(shape)), dtype)};
}

constexpr OperatorEntry kQuantizedTable[] = {
    {"ConvInteger", lower_conv_integer, "auto_pad dilations group kernel_shape pads strides"},
    {"DequantizeLinear", lower_dequantize, "axis block_size output_dtype"},
    {"DequantizePacked", lower_dequantize_packed, "format output_dtype shape"},
    {"DynamicQuantizeLinear", lower_dynamic_quantize},
    {"MatMulInteger", lower_matmul_integer},
    {"QLinearConv", lower_qlinear_conv, "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearMatMul", lower_qlinear_matmul},
    {"QuantizeLinear", lower_quantize, "axis block_size output_dtype precision saturate"},
};

}  // namespace

Scaling scaling_at(Builder& b, const Operation& n, size_t scale, DType stored) {
  return {reshape(b, n[scale], {}),
          n.optional(scale + 1) != nullptr ? reshape(b, n[scale + 1], {}) : b.scalar(stored, 0)};
}

Value* along(Builder& b, Value* parameter, const Value* x, int64_t axis) {
  return parameter == nullptr || parameter->rank() > 1 ? parameter : spread_parameter(b, parameter, x->shape(), axis);
}

Value* multiplier_of(Builder& b, Value* x_scale, Value* weight_scale, Value* result_scale) {
  const auto wide = [&](Value* x) { return cast(b, x, DType::kFloat32); };
  return div(b, mul(b, wide(x_scale), wide(weight_scale)), wide(result_scale));
}

Values lower_quantize(Builder& b, const Operation& n) {
  const Scaling scaling = declared_scaling(b, n, n.dtype("output_dtype", DType::kUInt8));
  const DType stored = scaling.zero->dtype();
  const bool divides_halves = n.version() >= 23 && size_of(n[1]->dtype()) == 2;
  const DType precision = n.dtype("precision", divides_halves ? n[1]->dtype() : DType::kFloat32);
  if (precision == DType::kFloat32 && is_integer(stored)) return {quantize(b, n[0], scaling)};
  const auto rounded = [&](Value* x) { return explicit_cast(b, at_least_float32(b, x), precision); };
  Value* steps = cast(b, rounded(div(b, rounded(n[0]), rounded(scaling.scale))), DType::kFloat32);
  if (is_integer(stored)) return {quantize(b, steps, {b.scalar(DType::kFloat32, 1), scaling.zero})};
  if (n.optional(2) != nullptr) steps = add(b, steps, cast(b, scaling.zero, DType::kFloat32));
  return {cast(b, steps, stored, n.flag("saturate", true))};
}

Values lower_dequantize(Builder& b, const Operation& n) {
  return {cast(b, real_values(b, n), n.dtype("output_dtype", n[1]->dtype()))};
}

Values lower_qlinear_conv(Builder& b, const Operation& n) {
  Value* sums = convolve(b, n, centered_along(b, n[0], n[2], 1), centered_along(b, n[3], n[5], 0), n.optional(8));
  const Scaling result = scaling_at(b, n, 6, n[0]->dtype());
  return {
      requantize(b, sums, multiplier_of(b, reshape(b, n[1], {}), along(b, n[4], sums, 1), result.scale), result.zero)};
}

Value* integer_product(Builder& b, Value* x, Value* x_zero, Value* y, Value* y_zero) {
  return matmul(b, centered_along(b, x, x_zero, -2), centered_along(b, y, y_zero, -1));
}

OperatorTable quantized_operators() { return kQuantizedTable; }

}  // namespace redpoll::onnx
