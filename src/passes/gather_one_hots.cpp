// A product of one-hot rows is a look-up, which TensorFlow models often spell so.
#include <cmath>

#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

// Whether it is 0, 1, 2 and so on along its last axis.
bool counts_up(const Value* constant) {
  if (constant->rank() == 0 || !is_signed_integer(constant->dtype()) || size_of(constant->dtype()) < 4) return false;
  const std::vector<int64_t> numbers = TensorRef(*constant->constant).to_vector<int64_t>();
  int64_t next = 0;
  return constant->dim(-1) == std::ssize(numbers) &&
         std::ranges::all_of(numbers, [&](int64_t x) { return x == next++; });
}

// Zero times infinity would be NaN.
bool is_finite_matrix(const Value* constant) {
  if (constant->rank() != 2 || constant->dtype() != DType::kFloat32) return false;
  return std::ranges::all_of(constant->constant->values<float>(), [](float x) { return std::isfinite(x); });
}

Value* gather_one_hot(Builder& b, const Value* out) {
  using namespace pattern;
  static const Pattern positions = constant().where(counts_up), table = constant().where(is_finite_matrix);
  static const Pattern indices = Pattern().where([](const Value* x) { return x->rank() > 0 && x->dim(-1) == 1; });
  static const Pattern is_hot = binary(BinaryKind::kEqual, indices, positions);
  static const Pattern rows = (op<Select>({is_hot, 1.0, 0.0}) | op<Cast>({is_hot})).used_once();
  static const Pattern product = op<MatMul>({op<Reshape>({rows}).used_once() | rows, table});
  const Match m = product.match(out);
  if (!m || m[table]->dim(0) != m[positions]->dim(-1) || m[rows]->shape() != m[is_hot]->shape()) return nullptr;
  // An index out of range picks a row of zeros.
  Value* depth = b.from_dim(m[table]->dim(0), m[indices]->dtype());
  Value* picked = select(b, redpoll::binary(b, BinaryKind::kLess, m[indices], 0.0), depth,
                         redpoll::binary(b, BinaryKind::kMin, m[indices], depth));
  return reshape(b, gather(b, pad(b, m[table], {0, 0}, {1, 0}), picked, 0), out->shape());
}

}  // namespace

void gather_one_hots(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) { return gather_one_hot(b, node.output()); });
}

}  // namespace redpoll
