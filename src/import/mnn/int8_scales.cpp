#include "import/mnn/int8_scales.hpp"

#include <cmath>

#include "import/mnn/operators/shared.hpp"
#include "ops/core/quantize.hpp"

namespace redpoll::mnn {
namespace {

Scaling scaling_of(Builder& b, const Int8Scale& scale) {
  return {b.scalar(DType::kFloat32, scale.scale), b.scalar(DType::kInt8, scale.zero)};
}

// Whether `x` stands for int8 values of this scale.
bool is_rounded(const Value* x, const Int8Scale& scale) {
  if (x->made_by<Dequantize>() == nullptr || x->dtype() != DType::kFloat32) return false;
  const Values& operands = x->producer->inputs;
  return operands[0]->dtype() == DType::kInt8 && known_scalar(operands[1]) == scale.zero &&
         known_scalar(operands[2]) == scale.scale;
}

Value* rounded(Builder& b, Value* x, const Int8Scale& scale) {
  if (x->dtype() == DType::kInt8) return from_int8(b, x, scale);
  return x->dtype() != DType::kFloat32 || is_rounded(x, scale) ? x : from_int8(b, to_int8(b, x, scale), scale);
}

Lowering moving_integers(Lowering lowering, const Int8Scale& scale) {
  return [lowering = std::move(lowering), scale](Builder& b, Operands x) {
    if (!is_rounded(x[0], scale)) return lowering(b, x);
    x.values[0] = x[0]->producer->inputs[0];
    Results results = lowering(b, x);
    for (Value*& result : results.values) {
      result = lower(b, {result}, 1, [scale](Builder& inner, const Values& stored) {
        return Values{from_int8(inner, stored[0], scale)};
      })[0];
    }
    return results;
  };
}

Lowering rounding(Lowering lowering, std::vector<Int8Scale> operands, const Int8Scale& result) {
  return [lowering = std::move(lowering), operands = std::move(operands), result](Builder& b, Operands x) {
    for (size_t i = 0; i < operands.size(); ++i) x.values[i] = rounded(b, x[i], operands[i]);
    Results results = lowering(b, x);
    results.values.at(0) = rounded(b, results.values.at(0), result);
    return results;
  };
}

}  // namespace

std::optional<Int8Scale> read_scale(const fb::Calibration* calibration) {
  if (calibration == nullptr || calibration->scale() == 0) return std::nullopt;
  if (calibration->element() != fb::Element::Invalid && calibration->element() != fb::Element::Int8) return {};
  // The converter also describes the tensors of uint8 models, whose operators go by scales of their own.
  for (const float number : {calibration->zero(), calibration->low(), calibration->high()}) {
    if (!(number >= INT8_MIN && number <= INT8_MAX)) return std::nullopt;
  }
  const auto whole = [](float number) { return static_cast<int>(std::lround(number)); };
  // The converter gives -127 as the bound even where a rectified result has its zero at -128, and MNN then keeps zero.
  const int zero = whole(calibration->zero());
  return Int8Scale{calibration->scale(), zero, std::min(whole(calibration->low()), zero), whole(calibration->high())};
}

Value* to_int8(Builder& b, Value* x, const Int8Scale& scale) {
  const auto real = [&](int stored) { return static_cast<float>(stored - scale.zero) * scale.scale; };
  x = clip(b, x, scale.low > INT8_MIN ? real(scale.low) : -INFINITY,
           scale.high < INT8_MAX ? real(scale.high) : INFINITY);
  return quantize(b, x, scaling_of(b, scale));
}

Value* from_int8(Builder& b, Value* x, const Int8Scale& scale) { return dequantize(b, x, scaling_of(b, scale)); }

Lowering with_scales(Lowering lowering, Int8Role role, const std::vector<std::optional<Int8Scale>>& operands,
                     std::optional<Int8Scale>& result) {
  if (role == Int8Role::kNone || operands.empty() || !operands[0]) return lowering;
  if (role != Int8Role::kComputes && !result) result = operands[0];
  if (role == Int8Role::kMoves) return moving_integers(std::move(lowering), operands[0].value());
  std::vector<Int8Scale> known;
  for (const std::optional<Int8Scale>& operand : operands) {
    if (operand) known.push_back(*operand);
  }
  if (!result || known.size() < operands.size()) return lowering;
  return rounding(std::move(lowering), std::move(known), *result);
}

}  // namespace redpoll::mnn
