#include "ops/special/running_range.hpp"

#include "ops/core/elementwise.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

// Inputs: the start and the step.
struct RunningRange final : Operator {
  std::string_view name() const override { return "RunningRange"; }
  void evaluate(const Call& call) const override {
    auto value = static_cast<float>(call.input(0).get<double>(0));
    const auto step = static_cast<float>(call.input(1).get<double>(0));
    for (int64_t i = 0; i < call.output().count(); ++i) {
      call.output().set(i, double{value});
      value += step;
    }
  }
};

}  // namespace

Value* running_range(Builder& b, Value* start, Value* limit, Value* step) {
  // A division in float32 may become a product with the reciprocal, which rounds twice.
  Value* span = cast(b, reshape(b, sub(b, limit, start), {}), DType::kFloat64);
  validate_same_dtype(start, step);
  step = reshape(b, step, {});
  Value* steps = cast(b, div(b, span, cast(b, step, DType::kFloat64)), DType::kFloat32);
  Value* is_finite = binary(b, BinaryKind::kEqual, sub(b, steps, steps), 0.0);
  b.require(equal(b.dim(cast(b, is_finite, DType::kInt64)), 1), "the step of a range is 0, or a bound is not finite");
  const Dim length = b.dim(cast(b, unary(b, UnaryKind::kCeil, steps), DType::kInt64));
  return b.add(std::make_shared<RunningRange>(), {reshape(b, start, {}), step}, DType::kFloat32, {max(length, 0)});
}

}  // namespace redpoll
