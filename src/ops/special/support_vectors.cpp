#include "ops/special/support_vectors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace redpoll {
namespace {

struct SquaredDistances final : Operator {
  std::string_view name() const override { return "SquaredDistances"; }

  void evaluate(const Call& call) const override {
    const int64_t size = call.input(0).shape[1];
    auto* result = call.output().as<float>();
    for (int64_t i = 0; i < call.output().shape[0]; ++i) {
      for (int64_t j = 0; j < call.output().shape[1]; ++j) {
        const float* x = call.input(0).as<float>() + i * size;
        const float* y = call.input(1).as<float>() + j * size;
        count_work(8 + size);
        *result++ = std::transform_reduce(x, x + size, y, 0.0F, std::plus{},
                                          [](float p, float q) { return (p - q) * (p - q); });
      }
    }
  }
};

struct DecidePairs final : Operator {
  std::string_view name() const override { return "DecidePairs"; }

  void evaluate(const Call& call) const override {
    const int64_t classes = std::ssize(starts) - 1;
    auto* decision = call.output(0).as<float>();
    for (int64_t row = 0; row < call.input(0).shape[0]; ++row) {
      const float* kernels = call.input(0).as<float>() + row * starts.back();
      // A class's vectors have a row of coefficients against each of the other classes.
      const auto share = [&](int64_t own, int64_t other) {
        const float* coefficients = call.input(1).as<float>() + (other < own ? other : other - 1) * starts.back();
        count_work(8 + 4 * (starts[own + 1] - starts[own]));
        return std::inner_product(kernels + starts[own], kernels + starts[own + 1], coefficients + starts[own], 0.0);
      };
      std::vector<int64_t> votes(classes);
      const auto* bias = call.input(2).as<float>();
      for (int64_t i = 0; i < classes; ++i) {
        for (int64_t j = i + 1; j < classes; ++j) {
          const double sum = share(i, j) + share(j, i) + *bias++;
          *decision++ = static_cast<float>(sum);
          ++votes[sum > 0 ? i : j];
        }
      }
      call.output(1).as<int64_t>()[row] = std::ranges::max_element(votes) - votes.begin();
    }
  }

  std::vector<int64_t> starts{0};  // Of each class's vectors, and then their count.
};

// The second method of Wu, Lin and Weng (2004): coordinate descent on p'Qp, where p sums to 1. It stops where LIBSVM
// does, long before it has converged, so its tolerance is part of the result.
struct CouplePairs final : Operator {
  std::string_view name() const override { return "CouplePairs"; }
  int64_t working_bytes(const Call& call) const override { return 8 * call.output().shape[1] * call.output().shape[1]; }

  void evaluate(const Call& call) const override {
    const int64_t classes = call.output().shape[1];
    const auto* pair = call.input(0).as<float>();
    for (int64_t row = 0; row < call.output().shape[0]; ++row) {
      std::vector<double> q(classes * classes);
      for (int64_t i = 0; i < classes; ++i) {
        for (int64_t j = i + 1; j < classes; ++j) {
          const double first = std::clamp<double>(*pair++, 1e-7, 1 - 1e-7);
          q[i * classes + i] += (1 - first) * (1 - first);
          q[j * classes + j] += first * first;
          q[i * classes + j] = q[j * classes + i] = -first * (1 - first);
        }
      }
      narrow(minimize(q, classes).data(), classes, DType::kFloat32, call.output().data, row * classes);
    }
  }

  static std::vector<double> minimize(const std::vector<double>& q, int64_t classes) {
    constexpr int kMaxSweeps = 100;
    const auto count = static_cast<double>(classes);
    std::vector<double> p(classes, 1 / count);
    std::vector<double> gradient(classes);
    for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
      count_work(8 * std::ssize(q));
      for (int64_t i = 0; i < classes; ++i) gradient[i] = std::inner_product(p.begin(), p.end(), &q[i * classes], 0.0);
      const auto objective = [&] { return std::inner_product(p.begin(), p.end(), gradient.begin(), 0.0); };
      const auto is_level = [level = objective(), count](double slope) {
        return std::abs(slope - level) < 0.005 / count;
      };
      if (std::ranges::all_of(gradient, is_level)) break;
      for (int64_t i = 0; i < classes; ++i) {
        const double step = (objective() - gradient[i]) / q[i * classes + i];
        p[i] += step;
        for (int64_t j = 0; j < classes; ++j) {
          gradient[j] = (gradient[j] + step * q[i * classes + j]) / (1 + step);
          p[j] /= 1 + step;
        }
      }
    }
    return p;
  }
};

int64_t count_pairs(int64_t classes) { return checked_mul(classes, classes - 1) / 2; }

void require_floats(Builder& b, const Value* x, const Shape& shape) {
  validate(x->dtype() == DType::kFloat32 && x->shape().size() == shape.size(), "an operand cannot be {}",
           to_string(x->type));
  for (int axis = 0; axis < x->rank(); ++axis)
    b.require_equal(x->dim(axis), shape[axis], "an operand has the shape {}, but needs {}", {x->shape(), shape});
}

}  // namespace

Value* squared_distances(Builder& b, Value* x, Value* y) {
  for (const Value* rows : {x, y}) require_floats(b, rows, {rows->dim(0), y->dim(1)});
  return b.add(std::make_shared<SquaredDistances>(), {x, y}, DType::kFloat32, {x->dim(0), y->dim(0)});
}

Values decide_pairs(Builder& b, Value* kernels, Value* coefficients, Value* biases,
                    const std::vector<int64_t>& vectors_per_class) {
  auto op = std::make_shared<DecidePairs>();
  for (const int64_t count : vectors_per_class) {
    validate(count >= 0, "a class cannot have {} support vectors", count);
    op->starts.push_back(checked_add(op->starts.back(), count));
  }
  const int64_t classes = std::ssize(vectors_per_class);
  validate(classes >= 2, "there must be at least two classes");
  const Dim rows = kernels->dim(0);
  require_floats(b, kernels, {rows, op->starts.back()});
  require_floats(b, coefficients, {classes - 1, op->starts.back()});
  require_floats(b, biases, {count_pairs(classes)});
  return b.add(
      std::move(op), {kernels, coefficients, biases},
      {Type::tensor(DType::kFloat32, Shape{rows, count_pairs(classes)}), Type::tensor(DType::kInt64, Shape{rows})});
}

Value* couple_pairs(Builder& b, Value* pairwise, int64_t classes) {
  require_floats(b, pairwise, {pairwise->dim(0), count_pairs(classes)});
  return b.add(std::make_shared<CouplePairs>(), {pairwise}, DType::kFloat32, {pairwise->dim(0), classes});
}

}  // namespace redpoll
