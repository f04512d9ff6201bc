#include "ops/core/normalize.hpp"

#include <cmath>

namespace redpoll {

Value* softmax(Builder& b, Value* x, int64_t axis, bool logarithmic) {
  validate_float(x);
  return b.add(std::make_shared<Softmax>(x->axis(axis), logarithmic), {x}, x->dtype(), x->shape());
}

void Softmax::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const AxisSplit split(in.shape, axis);
  for (int64_t line = 0; line < split.lines(); ++line) {
    const auto at = [&](int64_t i) { return split.start(line) + i * split.inner; };
    double highest = -INFINITY;
    for (int64_t i = 0; i < split.length; ++i) highest = std::max(highest, in.get<double>(at(i)));
    // The greatest elements weigh 1 each. The others are summed apart, or a logarithm near 0 would lose them.
    double ones = 0;
    double others = 0;
    for (int64_t i = 0; i < split.length; ++i) {
      const double shifted = in.get<double>(at(i)) - highest;
      (shifted == 0 ? ones : others) += std::exp(shifted);
    }
    const double log_of_sum = std::log1p(ones - 1 + others);
    for (int64_t i = 0; i < split.length; ++i) {
      const double shifted = in.get<double>(at(i)) - highest;
      call.output().set(at(i), logarithmic ? shifted - log_of_sum : std::exp(shifted) / (ones + others));
    }
  }
}

Value* norm(Builder& b, Value* x, int64_t axis, float epsilon, bool centered) {
  validate_float(x);
  return b.add(std::make_shared<Norm>(x->axis(axis), epsilon, centered), {x}, x->dtype(), x->shape());
}

void Norm::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const int64_t length = in.shape.product(axis, in.rank());
  for (int64_t first = 0; first < in.count(); first += length) {
    double mean = 0;
    for (int64_t i = 0; centered && i < length; ++i) mean += in.get<double>(first + i);
    mean /= static_cast<double>(length);
    double squares = 0;
    for (int64_t i = 0; i < length; ++i) squares += std::pow(in.get<double>(first + i) - mean, 2);
    const double deviation = std::sqrt(squares / static_cast<double>(length) + epsilon);
    for (int64_t i = 0; i < length; ++i) {
      double value = (in.get<double>(first + i) - mean) / deviation;
      if (call.inputs.size() > 1) value *= call.input(1).get<double>(i);
      if (call.inputs.size() > 2) value += call.input(2).get<double>(i);
      call.output().set(first + i, value);
    }
  }
}

void GroupNorm::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const int64_t channels = in.shape.back();
  const int64_t size = channels / groups;
  const int64_t length = in.count() / in.shape[0] / groups;
  for (int64_t group = 0; group < in.shape[0] * groups; ++group) {
    const int64_t first = group / groups * length * groups + group % groups * size;
    const auto at = [&](int64_t i) { return first + i / size * channels + i % size; };
    double mean = 0;
    for (int64_t i = 0; i < length; ++i) mean += in.get<double>(at(i));
    mean /= static_cast<double>(length);
    double squares = 0;
    for (int64_t i = 0; i < length; ++i) squares += std::pow(in.get<double>(at(i)) - mean, 2);
    const double deviation = std::sqrt(squares / static_cast<double>(length) + epsilon);
    for (int64_t i = 0; i < length; ++i) {
      const int64_t channel = at(i) % channels;
      call.output().set(at(i), (in.get<double>(at(i)) - mean) / deviation * call.input(1).get<double>(channel) +
                                   call.input(2).get<double>(channel));
    }
  }
}

}  // namespace redpoll
