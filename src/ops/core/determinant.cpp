#include "ops/core/determinant.hpp"

#include <cmath>

namespace redpoll {
namespace {

// Gaussian elimination with partial pivoting.
double eliminate(std::vector<double>& m, int64_t size) {
  double result = 1;
  WorkBatch work;
  for (int64_t column = 0; column < size && result != 0; ++column) {
    double* const top = &m[column * size];
    double* pivot = top;
    for (double* row = top; row < m.data() + m.size(); row += size) {
      if (!(std::abs(row[column]) <= std::abs(pivot[column]))) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top, top + size, pivot);
    result *= pivot != top ? -top[column] : top[column];
    for (double* row = top + size; row < m.data() + m.size(); row += size) {
      work.count(size - column + 4);
      const double factor = row[column] / top[column];
      for (int64_t i = column; i < size; ++i) row[i] -= factor * top[i];
    }
  }
  return result;
}

struct Determinant final : Operator {
  std::string_view name() const override { return "Determinant"; }
  int item_rank() const override { return 2; }
  int64_t working_bytes(const Call& call) const override { return 8 * call.input(0).count() / call.output().count(); }

  void evaluate(const Call& call) const override {
    const TensorRef& in = call.input(0);
    const int64_t size = in.shape.back();
    std::vector<double> matrix = zeroed_vector<double>(size * size);
    for (int64_t i = 0; i < call.output().count(); ++i) {
      widen(in.dtype, in.data, i * size * size, 1, size * size, matrix.data());
      call.output().set(i, eliminate(matrix, size));
    }
  }
};

}  // namespace

Value* determinant(Builder& b, Value* x) {
  validate_float(x);
  b.require(equal(x->dim(-1), x->dim(-2)), "the matrices of the shape {} are not square", {x->shape()});
  return b.add(std::make_shared<Determinant>(), {x}, x->dtype(), Shape(x->shape().begin(), x->shape().end() - 2));
}

}  // namespace redpoll
