#include "backends/cpu/gemm/requantizer.hpp"

namespace redpoll::cpu {
namespace {

using Input = QuantizedGemm::Input;

// A panel of a later group starts anywhere, so a whole vector beyond the last column can be read.
template <class T>
T* by_column(const Call& call, Input input, const Extents& result, float* scratch) {
  const TensorRef& operand = call.input(input);
  const int64_t columns = result.back();
  T* const values = reinterpret_cast<T*>(scratch + (input - Input::kBias) * Requantizer::scratch_size(result) / 3);
  T* const end = operand.count() == 1 ? std::fill_n(values, columns, *operand.as<T>())
                                      : std::copy_n(operand.as<T>(), columns, values);
  std::fill_n(end, kAlignment / kFloatBytes, T{});
  return values;
}

}  // namespace

Requantizer::Requantizer(const QuantizedGemm& op, const Call& call, const TensorRef& out, float* scratch)
    : bias_(by_column<std::int32_t>(call, Input::kBias, out.shape, scratch)), element_size_(out.element_size()) {
  Bounds bounds;
  if (op.activation && op.activation->kind == UnaryKind::kClamp) {
    bounds = {op.activation->alpha, op.activation->beta};
  } else if (op.activation) {
    second_pass_ = &*op.activation;
  }
  const size_t operands = call.inputs.size() - (op.addition ? 1 : 0);
  const auto floats = [&](Input input) {
    return input < operands ? by_column<float>(call, input, out.shape, scratch) : nullptr;
  };
  whole_ = {out.data,
            out.shape.back(),
            out.dtype,
            bias_,
            floats(Input::kMultiplier),
            floats(Input::kShift),
            Input::kResidual < operands ? call.input(Input::kResidual).as<float>() : nullptr,
            within(bounds, op.limits),
            op.zero,
            op.addition ? &*op.addition : nullptr,
            op.addition ? call.inputs.back()->as<std::uint8_t>() : nullptr};
}

void Requantizer::subtract(std::int32_t zero, const std::int32_t* column_sums) {
  for (int64_t i = 0; i < whole_.stride; ++i)
    bias_[i] = static_cast<std::int32_t>(bias_[i] - int64_t{zero} * column_sums[i]);
}

Requantization Requantizer::into(void* c, int64_t column) const {
  Requantization part = whole_;
  part.c = c;
  part.bias += column;
  if (part.multiplier != nullptr) part.multiplier += column;
  if (part.shift != nullptr) part.shift += column;
  return part;
}

Requantization Requantizer::at(int64_t offset, int64_t column) const {
  Requantization part = into(static_cast<std::byte*>(whole_.c) + offset * element_size_, column);
  if (part.residual != nullptr) part.residual += offset;
  if (part.other != nullptr) part.other += offset;
  return part;
}

}  // namespace redpoll::cpu
