#include "ops/special/matrix_inverse.hpp"

#include <cmath>

namespace redpoll {
namespace {

// Gauss-Jordan elimination with partial pivoting. Each row is the matrix's and then the identity's, which becomes the
// inverse's.
void invert_augmented(std::vector<double>& m, int64_t size) {
  const int64_t width = 2 * size;
  double* const end = m.data() + m.size();
  for (int64_t column = 0; column < size; ++column) {
    double* const top = &m[column * width];
    double* pivot = top;
    for (double* row = top; row < end; row += width) {
      if (!(std::abs(row[column]) <= std::abs(pivot[column]))) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top, top + width, pivot);
    const double divisor = top[column];
    for (int64_t i = column; i < width; ++i) top[i] /= divisor;
    for (double* row = m.data(); row < end; row += width) {
      count_work(width - column + 4);
      const double factor = row[column];
      for (int64_t i = column; row != top && i < width; ++i) row[i] -= factor * top[i];
    }
  }
}

struct MatrixInverse final : Operator {
  std::string_view name() const override { return "MatrixInverse"; }
  int item_rank() const override { return 2; }

  int64_t working_bytes(const Call& call) const override {
    const int64_t size = call.input(0).shape.back();
    return checked_mul(16, checked_mul(size, size));
  }

  void evaluate(const Call& call) const override {
    const TensorRef& in = call.input(0);
    const int64_t size = in.shape.back();
    std::vector<double> rows = zeroed_vector<double>(2 * size * size);
    for (int64_t first = 0; first < in.count(); first += size * size) {
      for (int64_t i = 0; i < size; ++i) {
        std::fill_n(&rows[(2 * i + 1) * size], size, 0);
        widen(in.dtype, in.data, first + i * size, 1, size, &rows[2 * i * size]);
        rows[(2 * i + 1) * size + i] = 1;
      }
      invert_augmented(rows, size);
      for (int64_t i = 0; i < size; ++i)
        narrow(&rows[(2 * i + 1) * size], size, in.dtype, call.output().data, first + i * size);
    }
  }
};

}  // namespace

Value* matrix_inverse(Builder& b, Value* x) {
  validate_float(x);
  b.require(equal(x->dim(-1), x->dim(-2)), "the matrices of the shape {} are not square", {x->shape()});
  return b.add(std::make_shared<MatrixInverse>(), {x}, x->dtype(), x->shape());
}

}  // namespace redpoll
