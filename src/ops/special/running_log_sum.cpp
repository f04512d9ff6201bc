#include "ops/special/running_log_sum.hpp"

#include <cmath>

namespace redpoll {
namespace {

double log_add_exp(double x, double y) {
  if (std::isinf(x) && x == y) return x;
  return std::max(x, y) + std::log1p(std::exp(-std::abs(x - y)));
}

struct RunningLogSumExp final : Operator {
  explicit RunningLogSumExp(int along) : axis(along) {}
  std::string_view name() const override { return "RunningLogSumExp"; }

  void evaluate(const Call& call) const override {
    const AxisSplit split(call.output().shape, axis);
    for (int64_t line = 0; line < split.lines(); ++line) {
      double total = -INFINITY;
      for (int64_t i = 0; i < split.length; ++i) {
        const int64_t at = split.start(line) + i * split.inner;
        total = log_add_exp(total, call.input(0).get<double>(at));
        call.output().set(at, total);
      }
    }
  }

  int axis;
};

}  // namespace

Value* running_log_sum_exp(Builder& b, Value* x, int64_t axis) {
  validate_float(x);
  return b.add(std::make_shared<RunningLogSumExp>(x->axis(axis)), {x}, x->dtype(), x->shape());
}

}  // namespace redpoll
