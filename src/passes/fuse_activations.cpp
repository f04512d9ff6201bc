// Each activation here is x times a gate of x. Exporters order and group the factors in many ways, so the pass
// compares products and polynomials rather than the shapes of trees.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ops/core/elementwise.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

// No spelling of these functions nests deeper.
constexpr int kMaxDepth = 6;

// Coefficients, from the constant term up.
using Cubic = std::array<double, 4>;

// Constants must be right to about the precision of float32.
bool is_near(double a, double b) { return std::abs(a - b) <= 5e-7 * std::abs(b); }

std::optional<Cubic> multiply(const Cubic& p, const Cubic& q) {
  Cubic result{};
  for (size_t i = 0; i < p.size(); ++i) {
    for (size_t j = 0; j < q.size(); ++j) {
      if (p[i] == 0 || q[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += p[i] * q[j];
    }
  }
  return result;
}

std::optional<Cubic> as_cubic(const Value* value, const Value* x, int depth = 0) {
  if (value == x) return Cubic{0, 1};
  if (const auto number = known_scalar(value)) return Cubic{*number};
  const auto* op = value->made_by<Binary>();
  if (op == nullptr || depth == kMaxDepth) return std::nullopt;
  auto p = as_cubic(value->producer->inputs[0], x, depth + 1);
  const auto q = p ? as_cubic(value->producer->inputs[1], x, depth + 1) : std::nullopt;
  if (!q) return std::nullopt;
  if (op->kind == BinaryKind::kMul) return multiply(*p, *q);
  if (op->kind == BinaryKind::kDiv && *q == Cubic{(*q)[0]}) return multiply(*p, {1 / (*q)[0]});
  if (op->kind != BinaryKind::kAdd) return std::nullopt;
  std::ranges::transform(*p, *q, p->begin(), std::plus{});
  return p;
}

struct Product {
  double coefficient = 1;
  Values factors;
};

void collect_factors(Value* value, Product& product, int depth = 0) {
  static const Pattern x, y, divisor = pattern::scalar(), step = x * y | x / divisor;
  const bool opens = depth == 0 || (value->has_one_use() && depth < kMaxDepth);
  if (const auto number = known_scalar(value)) {
    product.coefficient *= *number;
  } else if (const Match m = opens ? step.match(value) : Match()) {
    collect_factors(m[x], product, depth + 1);
    if (m[y] != nullptr) collect_factors(m[y], product, depth + 1);
    if (m[divisor] != nullptr) product.coefficient /= m.number(divisor);
  } else {
    product.factors.push_back(value);
  }
}

// The relative error of a coefficient, if it is no more than that of two roundings to bfloat16.
std::optional<float> coefficient_error(double found, double exact) {
  if (is_near(found, exact)) return 0.0F;
  const double error = found / exact - 1;
  return std::abs(error) <= 0x1p-7 ? std::optional(static_cast<float>(error)) : std::nullopt;
}

// The function that coefficient * x * gate is, where the gate is offset + f(argument).
std::optional<UnaryFunction> identify(double coefficient, const Value* x, const Value* gate) {
  static const Pattern argument, curve = pattern::op<Unary>({argument}), offset = pattern::scalar();
  static const Pattern shifted = (curve + offset) | curve;
  const Match m = shifted.match(gate);
  const auto cubic = m ? as_cubic(m[argument], x) : std::nullopt;
  if (!cubic) return std::nullopt;

  const UnaryFunction& f = m.op<Unary>(curve).function;
  const auto is = [&](UnaryKind kind, double wanted_coefficient, double wanted_offset, const Cubic& wanted) {
    return f.kind == kind && is_near(coefficient, wanted_coefficient) &&
           (m[offset] != nullptr ? m.number(offset) : 0) == wanted_offset &&
           std::ranges::equal(*cubic, wanted, is_near);
  };
  const double linear = (*cubic)[1];
  const auto erf_error = coefficient_error(linear, 1 / std::numbers::sqrt2);
  if (erf_error && is(UnaryKind::kErf, 0.5, 1, {0, linear})) return UnaryFunction{UnaryKind::kGelu, *erf_error};
  const double slope = std::sqrt(2 / std::numbers::pi);
  const auto linear_error = coefficient_error(linear, slope);
  const auto cubic_error = coefficient_error((*cubic)[3], slope * 0.044715);
  if (linear_error && cubic_error && is(UnaryKind::kTanh, 0.5, 1, {0, linear, 0, (*cubic)[3]}))
    return UnaryFunction{UnaryKind::kGeluTanh, *linear_error, *cubic_error};
  if (is(UnaryKind::kSigmoid, 1, 0, {0, 1})) return UnaryFunction{UnaryKind::kSilu};
  if (is(UnaryKind::kHardSigmoid, 1, 0, {0, 1})) return UnaryFunction{UnaryKind::kHardSwish, f.alpha, f.beta};
  if (is(UnaryKind::kClamp, 1.0 / 6, 0, {3, 1}) && f.alpha == 0 && f.beta == 6 && x->dtype() == DType::kFloat32) {
    return UnaryFunction{UnaryKind::kHardSwish, 1.0F / 6, 0.5F};
  }
  return std::nullopt;
}

}  // namespace

void fuse_activations(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (node.as<Binary>() == nullptr || !is_full_float(node.output())) return nullptr;
    Product product;
    collect_factors(node.output(), product);
    for (size_t i = 0; product.factors.size() == 2 && i < 2; ++i) {
      Value* x = product.factors[i];
      const auto function = identify(product.coefficient, x, product.factors[1 - i]);
      if (function && x->shape() == node.output()->shape()) return unary(b, *function, x);
    }
    return nullptr;
  });
}

}  // namespace redpoll
