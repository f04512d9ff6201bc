// Experimental operators that ONNX has dropped. Early exports hold them, and ONNX Runtime still runs them.
#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

Values lower_affine_function(Builder& b, const Operation& n) {
  return {unary(b, {UnaryKind::kAffine, n.real("alpha", 1), n.real("beta", 0)}, n[0])};
}

Values lower_scale(Builder& b, const Operation& n) {
  return {unary(b, {UnaryKind::kAffine, n.real("scale", 1)}, n[0])};
}

Values lower_scaled_tanh(Builder& b, const Operation& n) {
  return {unary(b, {UnaryKind::kScaledTanh, n.real("alpha"), n.real("beta")}, n[0])};
}

Values lower_parametric_softplus(Builder& b, const Operation& n) {
  Value* curve = unary(b, UnaryKind::kSoftplus, mul(b, at_least_float32(b, n[0]), n.real("beta")));
  return {cast(b, mul(b, curve, n.real("alpha")), n[0]->dtype())};
}

Values lower_image_scaler(Builder& b, const Operation& n) {
  validate_float(n[0]);
  Value* y = mul(b, at_least_float32(b, n[0]), n.real("scale", 1));
  if (n.has("bias")) {
    Value* bias = cast(b, n.real_tensor(b, "bias"), y->dtype());
    b.require(equal(bias->dim(0), y->dim(1)), "{} biases are given for {} channels", {bias->dim(0), y->dim(1)});
    y = add(b, y, along_axis(b, bias, 1, y->rank()));
  }
  return {cast(b, y, n[0]->dtype())};
}

// The borders are left, top, right and bottom. `scale` is the height and width of the result, in place of the last two.
Values lower_crop(Builder& b, const Operation& n) {
  const Shape border = to_shape(n.integers("border"));
  Shape size = to_shape(n.integers("scale"));
  validate(border.size() == 4 && (size.empty() || size.size() == 2),
           "there must be 4 borders, and a scale of 2 or none");
  if (size.empty()) size = {n[0]->dim(2) - border[1] - border[3], n[0]->dim(3) - border[0] - border[2]};
  b.require(less_equal(0, min(size[0], size[1])), "an image cannot be cropped to the size {}", {size});
  return {slice(b, n[0], {0, 0, border[1], border[0]}, {-1, -1, size[0], size[1]})};
}

constexpr OperatorEntry kRetiredTable[] = {
    {"Affine", lower_affine_function, "alpha beta"},
    {"Crop", lower_crop, "border scale"},
    {"ImageScaler", lower_image_scaler, "bias scale"},
    {"ParametricSoftplus", lower_parametric_softplus, "alpha beta"},
    {"Scale", lower_scale, "scale"},
    {"ScaledTanh", lower_scaled_tanh, "alpha beta"},
};

}  // namespace

OperatorTable retired_operators() { return kRetiredTable; }

}  // namespace redpoll::onnx
