#include "ops/core/expert_matmul.hpp"

#include "ops/core/dot.hpp"
#include "ops/core/gather.hpp"

namespace redpoll {

Value* expert_matmul(Builder& b, Value* x, Value* weights, Value* choices, int64_t experts) {
  validate(x->dtype() == DType::kFloat32 && x->rank() == 2 && weights->rank() == 2 && choices->rank() == 1,
           "experts cannot multiply {} by {}", to_string(x->type), to_string(weights->type));
  validate_same_dtype(x, weights);
  validate_integer(choices, "a choice of expert");
  validate(experts > 0, "there cannot be {} experts", experts);
  const Dim columns = floor_div(weights->dim(0), experts);
  b.require(both(equal(columns * experts, weights->dim(0)), equal(x->dim(1), weights->dim(1))),
            "weights of shape {} do not fit {} experts and rows of {}", {weights->shape(), experts, x->dim(1)});
  b.require_equal(choices->dim(0), x->dim(0), "{} choices do not fit {} rows", {choices->dim(0), x->dim(0)});
  return b.add(std::make_shared<ExpertMatMul>(), {x, weights, choices}, DType::kFloat32, {x->dim(0), columns});
}

void ExpertMatMul::evaluate(const Call& call) const {
  const TensorRef& x = call.input(kX);
  const TensorRef& weights = call.input(kWeights);
  const TensorRef& out = call.output();
  const int64_t k = x.shape[1];
  const int64_t n = out.shape[1];
  for (int64_t row = 0; row < out.shape[0]; ++row) {
    const int64_t expert = read_index(call.input(kChoices), row, weights.shape[0] / n);
    for (int64_t column = 0; column < n; ++column)
      out.set(row * n + column, dot<double>({x, row * k, 1}, {weights, (expert * n + column) * k, 1}, k));
  }
}

}  // namespace redpoll
