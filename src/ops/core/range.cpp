#include "ops/core/range.hpp"

#include "ops/core/dot.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

Dim integer_length(Builder& b, Value* start, Value* limit, Value* step) {
  const Dim stride = b.dim(step);
  b.require(negation(equal(stride, 0)), "the step of a range is 0");
  return ceil_div(b.dim(limit) - b.dim(start), stride);
}

// The difference rounds in the operands' type and the quotient in float64, as in numpy.
Dim float_length(Builder& b, Value* start, Value* limit, Value* step) {
  Value* span = sub(b, at_least_float32(b, limit), at_least_float32(b, start));
  Value* steps = div(b, cast(b, span, DType::kFloat64), cast(b, step, DType::kFloat64));
  Value* is_finite = binary(b, BinaryKind::kEqual, sub(b, steps, steps), 0.0);
  b.require(equal(b.dim(cast(b, is_finite, DType::kInt64)), 1), "the step of a range is 0, or a bound is not finite");
  return b.dim(cast(b, unary(b, UnaryKind::kCeil, steps), DType::kInt64));
}

}  // namespace

Value* range(Builder& b, Value* start, Value* limit, Value* step) {
  validate_same_dtype(start, limit);
  validate_same_dtype(start, step);
  start = reshape(b, start, {});
  limit = reshape(b, limit, {});
  step = reshape(b, step, {});
  const Dim length = (is_float(start->dtype()) ? float_length : integer_length)(b, start, limit, step);
  return b.add(std::make_shared<Range>(), {start, step}, start->dtype(), {max(length, 0)});
}

Value* iota(Builder& b, const Dim& count, DType dtype) {
  return b.add(std::make_shared<Range>(), {b.scalar(dtype, 0), b.scalar(dtype, 1)}, dtype, {count});
}

void Range::evaluate(const Call& call) const {
  const TensorRef& out = call.output();
  with_sum_type(out.dtype, [&]<class Sum>(Sum) {
    const auto start = call.input(0).get<Sum>(0);
    const auto step = call.input(1).get<Sum>(0);
    for (int64_t i = 0; i < out.count(); ++i) out.set(i, start + static_cast<Sum>(i) * step);
  });
}

}  // namespace redpoll
