#include "ops/composite/experts.hpp"

#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"

namespace redpoll {

Routes route_to_experts(Builder& b, Value* x, Value* choices) {
  const Dim rows = product(choices->shape());
  const Values sorted = top_k(b, reshape(b, choices, {rows}), 0, rows, false);
  return {gather(b, x, div(b, sorted[1], b.from_dim(choices->dim(1))), 0), sorted[0], sorted[1]};
}

Value* mix_experts(Builder& b, const Routes& routes, Value* results, Value* weights) {
  Value* by_token = gather(b, results, top_k(b, routes.order, 0, routes.order->dim(0), false)[1], 0);
  by_token = reshape(b, by_token, {weights->dim(0), weights->dim(1), results->dim(1)});
  return squeeze(b, matmul(b, unsqueeze(b, weights, {1}), by_token), {1});
}

}  // namespace redpoll
