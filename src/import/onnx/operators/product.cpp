#include "import/onnx/operators/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/determinant.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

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
Values lower_einsum(Builder& b, const Operation& n) { return {einsum(b, n.text("equation"), n.inputs_from(0))}; }
Values lower_det(Builder& b, const Operation& n) { return {determinant(b, n[0])}; }

// Every row meets every group's weights in one product, from which the chosen results are taken.
Values lower_grouped_matmul(Builder& b, const Operation& n) {
  validate(n[0]->rank() == 2 && n[1]->rank() == 3 && n[2]->rank() == 2,
           "the operands must have 2, 3 and 2 axes, but have {}, {} and {}", n[0]->rank(), n[1]->rank(), n[2]->rank());
  Value* weights = n.flag("transB") ? transpose_matrices(b, n[1]) : n[1];
  const Dim groups = weights->dim(0);
  const Dim columns = weights->dim(2);
  Value* products = matmul(b, n[0], flatten(b, move_axis(b, weights, 1, 0), 1));
  Value* y = gather_tuples(b, reshape(b, products, {n[0]->dim(0), groups, columns}), unsqueeze(b, n[2], {2}), 1);
  return {n.optional(3) != nullptr ? add(b, y, gather(b, reshape(b, n[3], {groups, columns}), n[2], 0)) : y};
}

constexpr OperatorEntry kProductTable[] = {
    {"Det", lower_det},
    {"Einsum", lower_einsum, "equation"},
    {"Gemm", lower_gemm, "alpha beta broadcast transA transB"},
    {"GroupedMatMul", lower_grouped_matmul, "transB"},
    {"MatMul", lower_matmul},
};

}  // namespace

OperatorTable product_operators() { return kProductTable; }

}  // namespace redpoll::onnx
