#include "import/tflite/operation.hpp"

#include "import/tflite/tensor_reader.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::tflite {

Operation::Operation(Builder& b, const OperatorDef& def, const Values& values) : b_(b), def_(def) {
  auto next = values.begin();
  for (const TensorPtr& input : def.inputs) inputs_.push_back(input ? *next++ : nullptr);
  variables_.assign(next, values.end());
}

Value* Operation::operator[](size_t input) const {
  validate(optional(input) != nullptr, "input {} is missing", input);
  return inputs_[input];
}

Values Operation::inputs() const {
  Values all;
  for (size_t i = 0; i < inputs_.size(); ++i) all.push_back((*this)[i]);
  return all;
}

// The first converters declared the symmetric int8 weights of a float operator as uint8.
Encoding Operation::weights_encoding(size_t input) const {
  const Encoding& declared = encoding(input);
  const bool is_signed = declared.dtype == DType::kUInt8 && declared.quantization && declared.zero_point() == 0 &&
                         is_float(output().encoding.dtype);
  return is_signed ? Encoding{DType::kInt8, declared.quantization} : declared;
}

Value* Operation::real(size_t input) const {
  return this->input(input).blocks ? compressed_rows(input) : decode(b_, (*this)[input], encoding(input));
}

Value* Operation::compressed_rows(size_t input) const {
  Value* stored = (*this)[input];
  if (const auto& blocks = this->input(input).blocks) {
    const int rank = stored->rank();
    validate(rank == std::ssize(blocks->shape), "blocks of {} axes do not fit a tensor of {}", blocks->shape.size(),
             rank);
    // One for each block along the last axis, and for each index of the others.
    const auto by_block = [&](const Tensor& numbers) {
      Value* value = b_.constant(numbers);
      if (numbers.size() == 1) return reshape(b_, value, {});
      Shape counts;
      for (int axis = 0; axis < rank; ++axis) counts.push_back(ceil_div(stored->dim(axis), blocks->shape[axis]));
      value = reshape(b_, value, counts);
      for (int axis = 0; axis + 1 < rank; ++axis) {
        if (blocks->shape[axis] > 1) value = spread_parameter(b_, value, stored->shape(), axis, blocks->shape[axis]);
      }
      return value;
    };
    return dequantize_blocks(b_, stored, by_block(blocks->scales),
                             blocks->zero_points ? by_block(*blocks->zero_points) : nullptr, -1, blocks->shape.back());
  }
  const Encoding form = weights_encoding(input);
  if (!form.quantization || form.quantization->axis != 0 || bits_of(form.dtype) > 8 || !stored->constant ||
      stored->rank() < 2 || stored->constant->size() == 0 || !is_float(output().encoding.dtype))
    return nullptr;
  stored = bit_cast(b_, flatten(b_, stored, 1), form.dtype);
  const Scaling scaling = scaling_of(b_, *form.quantization, form.dtype, stored->shape());
  return dequantize_blocks(b_, stored, scaling.scale, scaling.zero, 1, stored->dim(1).constant());
}

Value* Operation::weights(size_t input) const {
  if (this->input(input).blocks) return compressed_rows(input);
  const Encoding stored = weights_encoding(input);
  return decode(b_, bit_cast(b_, inputs_[input], stored.dtype), stored);
}

Value* Operation::bias(size_t input, size_t x, size_t weights) const {
  return decode_bias(b_, optional(input), encoding(x), encoding(weights));
}

int64_t Operation::integer(size_t input) const {
  const std::vector<int64_t> elements = demand_integers((*this)[input]);
  validate(elements.size() == 1, "input {} must be one integer, but has {}", input, elements.size());
  return elements[0];
}

int64_t Operation::fixed_extent(size_t input, int64_t axis) const {
  const Value* value = (*this)[input];
  const Dim& extent = value->dim(axis);
  if (extent.is_constant()) return extent.constant();
  const std::vector<int64_t>& declared = this->input(input).signature;
  const int64_t fixed = std::ssize(declared) == value->rank() ? declared[value->axis(axis)] : -1;
  if (fixed < 0) return demand_extents(value)[value->axis(axis)];
  b_.require(equal(extent, fixed), "axis {} of the shape {} must have the extent {}", {axis, value->shape(), fixed});
  return fixed;
}

const TensorDef& Operation::input(size_t index) const {
  validate(optional(index) != nullptr, "input {} is missing", index);
  return *def_.inputs[index];
}

const TensorDef& Operation::output(size_t index) const {
  validate(index < output_count(), "output {} is missing", index);
  return *def_.outputs[index];
}

DType Operation::index_type(size_t output, int8_t number) const {
  const DType dtype = this->output(output).encoding.dtype;
  validate(number == 0 || dtype_numbered(number) == dtype, "the options name another type than output {} has", output);
  return dtype;
}

void Operation::update(size_t input, Value* value) {
  const TensorDef& tensor = this->input(input);
  validate(tensor.variable.has_value(), "input {} must be a variable", input);
  variables_[*tensor.variable] = reshape(b_, encode(b_, value, tensor.encoding), inputs_[input]->shape());
}

Activation activation_of(int8_t number) {
  constexpr int8_t kSignBit = 5;
  if (number == kSignBit) fail<UnsupportedError>("the activation SIGN_BIT");
  return static_cast<Activation>(number);
}

}  // namespace redpoll::tflite
