#include "import/onnx/operators/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/determinant.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"

namespace redpoll::onnx {

Value* gemm(Builder& b, const Operation& n, Value* x, Value* y, Value* c) {
  const bool takes_any_rank = n.version() >= 29;
  validate((takes_any_rank || x->rank() == 2) && y->rank() == 2,
           "the operands must be matrices, but have {} and {} axes", x->rank(), y->rank());
  const auto scaled = [&](Value* value, float factor) {
    if (factor == 1) return value;
    return is_float(value->dtype()) ? mul(b, value, factor)
                                    : cast(b, mul(b, cast(b, value, DType::kFloat64), factor), value->dtype());
  };
  Value* result = matmul(b, n.flag("transA") && x->rank() > 1 ? transpose_matrices(b, x) : x,
                         n.flag("transB") ? transpose_matrices(b, y) : y);
  result = scaled(result, n.real("alpha", 1));
  return c != nullptr && n.real("beta", 1) != 0 ? add(b, result, scaled(c, n.real("beta", 1))) : result;
}

namespace {

Values lower_matmul(Builder& b, const Operation& n) { return {matmul(b, n[0], n[1])}; }
Values lower_gemm(Builder& b, const Operation& n) { return {gemm(b, n, n[0], n[1], n.optional(2))}; }
Values lower_einsum(Builder& b, const Operation& n) {
  return {einsum(b, n.attribute("equation").text, n.inputs_from(0))};
}
Values lower_det(Builder& b, const Operation& n) { return {determinant(b, n[0])}; }

constexpr OperatorEntry kProductTable[] = {
    {"Det", lower_det},
    {"Einsum", lower_einsum, "equation"},
    {"Gemm", lower_gemm, "alpha beta broadcast transA transB"},
    {"MatMul", lower_matmul},
};

}  // namespace

OperatorTable product_operators() { return kProductTable; }

}  // namespace redpoll::onnx
