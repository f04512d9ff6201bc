#include "ops/core/matmul.hpp"

#include "ops/core/dot.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {

Value* matmul(Builder& b, Value* x, Value* y) {
  validate_same_dtype(x, y);
  validate(x->dtype() != DType::kBool, "the operands cannot be bool");
  validate(x->rank() > 0 && y->rank() > 0, "a scalar has no matrix product");
  b.require_equal(x->dim(-1), y->dim(y->rank() == 1 ? -1 : -2), "the shapes {} and {} have no matrix product",
                  {x->shape(), y->shape()});
  if (y->rank() == 1) return squeeze(b, matmul(b, x, unsqueeze(b, y, {1})), {-1});
  if (x->rank() == 1) return squeeze(b, matmul(b, unsqueeze(b, x, {0}), y), {-2});

  const auto batch = [](const Value* value) { return Shape(value->shape().begin(), value->shape().end() - 2); };
  Shape shape = broadcast_shapes(b, batch(x), batch(y));
  shape.insert(shape.end(), {x->dim(-2), y->dim(-1)});
  return b.add(std::make_shared<MatMul>(), {x, y}, x->dtype(), std::move(shape));
}

Value* transpose_matrices(Builder& b, Value* x) { return move_axis(b, x, -1, -2); }

void MatMul::evaluate(const Call& call) const {
  const TensorRef& x = call.input(0);
  const TensorRef& y = call.input(1);
  const TensorRef& out = call.output();
  const int rank = out.rank();
  Extents x_strides = broadcast_strides(x.shape, rank);
  Extents y_strides = broadcast_strides(y.shape, rank);
  x_strides[rank - 1] = y_strides[rank - 2] = 0;  // These axes are the depth.

  with_sum_type(out.dtype, [&]<class Sum>(Sum) {
    Extents position = Extents::filled(rank, 0);
    for (int64_t i = 0; i < out.count(); ++i, advance(position, out.shape)) {
      Sum sum = dot<Sum>({x, dot(position, x_strides)}, {y, dot(position, y_strides), y.shape.back()}, x.shape.back());
      if (call.inputs.size() > 2) sum += call.input(2).get<Sum>(position.back());
      out.set(i, sum);
    }
  });
}

}  // namespace redpoll
