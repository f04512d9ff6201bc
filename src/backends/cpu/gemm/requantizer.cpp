#include "backends/cpu/gemm/requantizer.hpp"

namespace redpoll::cpu {
namespace {

// `operand` may be null for `otherwise`.
template <class T>
T* by_column(const TensorRef* operand, T otherwise, int64_t columns, Word* scratch) {
  T* const values = reinterpret_cast<T*>(scratch);
  T* const end = operand != nullptr && operand->count() > 1
                     ? std::copy_n(operand->as<T>(), columns, values)
                     : std::fill_n(values, columns, operand != nullptr ? *operand->as<T>() : otherwise);
  std::fill_n(end, kAlignment / sizeof(T), T{});
  return values;
}

}  // namespace

Requantizer::Requantizer(const Epilogue& epilogue, const Call& call, const TensorRef& out, Word* scratch)
    : whole_{out.data, out.shape.back(), out.dtype},
      element_size_(out.element_size()),
      later_{epilogue.after_tile(stages::kIntegerTile), call.inputs} {
  using enum EpilogueStep::Kind;
  const TensorRef* bias = nullptr;
  const TensorRef* scale = nullptr;
  const TensorRef* shift = nullptr;
  bool is_float = false;
  for (const EpilogueStep& step : epilogue.in_tile(stages::kIntegerTile)) {
    const TensorRef& operand = call.input(step.operand);
    if (step.kind == kBias) (is_float ? shift : bias) = &operand;
    if (step.kind == kToFloat) is_float = true;
    if (step.kind == kScale) scale = &operand;
    if (step.kind == kResidual) whole_.residual = operand.as<float>();
    if (step.kind == kClamp) whole_.bounds = {step.function.alpha, step.function.beta};
    if (step.kind == kRequantize) whole_.bounds = within(whole_.bounds, step.limits);
    if (step.kind == kAddQuantized) {
      whole_.addition = &step.addition;
      whole_.other = operand.as<std::uint8_t>();
    }
  }
  const int64_t columns = out.shape.back();
  const int64_t room = words_by_column(out.shape);
  whole_.zero = epilogue.zero_point();
  whole_.bias = bias_ = by_column<std::int32_t>(bias, 0, columns, scratch);
  if (is_float) whole_.multiplier = by_column<float>(scale, 1, columns, scratch + room);
  if (shift != nullptr) whole_.shift = by_column<float>(shift, 0, columns, scratch + 2 * room);
}

void Requantizer::subtract(std::int32_t zero, const std::int32_t* column_sums) {
  if (zero == 0) return;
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
