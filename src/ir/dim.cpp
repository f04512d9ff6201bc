// The normal form is a polynomial with integer weights over atoms: symbols, and the operations that do not
// distribute. Every expression carries bounds, which decide most comparisons, minima and maxima.
#include "ir/dim.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/allowance.hpp"
#include "base/error.hpp"
#include "base/watch.hpp"

namespace redpoll {
namespace {

using Kind = DimExpr::Kind;

// Evaluation recurses over an expression. Real models stay below a depth of 100.
constexpr int kMaxDepth = 1000;

// A sum is copied for each term that is added. Real models stay below 100 terms.
constexpr size_t kMaxOperands = 1024;

// Larger products stay factored, or a chain of multiplications would grow exponentially.
constexpr size_t kMaxExpandedTerms = 32;
constexpr size_t kMaxFactors = 16;

// A range in which the lowest and highest integers stand for "unbounded".
struct Bounds {
  int64_t lower, upper;
};

Bounds bounds(const Dim& dim) { return {dim.lower(), dim.upper()}; }

int64_t saturate(__int128_t value) { return static_cast<int64_t>(std::clamp<__int128_t>(value, kInt64Min, kInt64Max)); }

Bounds operator+(Bounds a, Bounds b) {
  return {a.lower == kInt64Min || b.lower == kInt64Min ? kInt64Min : saturate(__int128_t{a.lower} + b.lower),
          a.upper == kInt64Max || b.upper == kInt64Max ? kInt64Max : saturate(__int128_t{a.upper} + b.upper)};
}

Bounds operator*(Bounds a, Bounds b) {
  const auto widen = [](int64_t bound) { return bound == kInt64Max ? __int128_t{1} << 63 : __int128_t{bound}; };
  const auto times = [&](int64_t x, int64_t y) { return saturate(widen(x) * widen(y)); };
  const auto corners = {times(a.lower, b.lower), times(a.lower, b.upper), times(a.upper, b.lower),
                        times(a.upper, b.upper)};
  return {std::min(corners), std::max(corners)};
}

bool is(const Dim& dim, Kind kind) { return !dim.is_constant() && dim.expr()->kind == kind; }

// At least one operand is not constant.
Dim make(Kind kind, std::vector<Dim> operands, Bounds range, std::vector<int64_t> weights = {}) {
  if (range.lower == range.upper && range.lower != kInt64Min && range.lower != kInt64Max) return range.lower;
  DimTable* table = nullptr;
  for (const Dim& operand : operands) table = operand.is_constant() ? table : operand.expr()->table;
  if (table == nullptr) throw std::logic_error("an expression over constants was not folded");
  return table->intern({.kind = kind,
                        .operands = std::move(operands),
                        .weights = std::move(weights),
                        .lower = range.lower,
                        .upper = range.upper});
}

// The operands of an associative operation, or `dim` alone.
std::vector<Dim> parts(const Dim& dim, Kind kind) {
  if (is(dim, kind)) return dim.expr()->operands;
  return dim == 1 ? std::vector<Dim>{} : std::vector{dim};
}

std::vector<Dim> merged(const std::vector<Dim>& a, const std::vector<Dim>& b) {
  std::vector<Dim> all;
  std::merge(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(all), DimOrder{});
  return all;
}

Dim monomial(std::vector<Dim> factors) {
  if (factors.size() <= 1) return factors.empty() ? 1 : factors[0];
  Bounds range{1, 1};
  for (const Dim& factor : factors) range = range * bounds(factor);
  return make(Kind::kProduct, std::move(factors), range);
}

// The weight of each monomial. The constant term is the weight of the monomial 1.
using Polynomial = std::map<Dim, int64_t, DimOrder>;

Polynomial expand(const Dim& dim) {
  if (dim.is_constant()) return dim == 0 ? Polynomial{} : Polynomial{{1, dim.constant()}};
  if (!is(dim, Kind::kSum)) return {{dim, 1}};
  count_work(256 * std::ssize(dim.expr()->operands));
  Polynomial terms;
  for (size_t i = 0; i < dim.expr()->operands.size(); ++i) terms[dim.expr()->operands[i]] = dim.expr()->weights[i];
  return terms;
}

Dim collect(const Polynomial& terms) {
  std::vector<Dim> operands;
  std::vector<int64_t> weights;
  operands.reserve(terms.size());
  weights.reserve(terms.size());
  Bounds range{0, 0};
  for (const auto& [term, weight] : terms) {
    if (weight == 0) continue;
    operands.push_back(term);
    weights.push_back(weight);
    range = range + bounds(term) * Bounds{weight, weight};
  }
  if (operands.empty()) return 0;
  if (operands.size() == 1 && operands[0] == 1) return weights[0];
  if (operands.size() == 1 && weights[0] == 1) return operands[0];
  return make(Kind::kSum, std::move(operands), range, std::move(weights));
}

Dim add_scaled(const Dim& a, const Dim& b, int64_t scale) {
  // Windows and slices mostly add nothing and multiply by one.
  if (b == 0) return a;
  if (a == 0 && scale == 1) return b;
  if (a == b && scale == -1) return 0;
  Polynomial terms = expand(a);
  if (b.is_constant()) {
    terms[1] = checked_add(terms[1], checked_mul(b.constant(), scale));
    return collect(terms);
  }
  for (const auto& [term, weight] : expand(b)) terms[term] = checked_add(terms[term], checked_mul(weight, scale));
  return collect(terms);
}

// `dividend` over one weighted monomial, if every term holds it.
std::optional<Dim> divide_terms(const Polynomial& dividend, const Dim& divisor, int64_t divisor_weight) {
  const std::vector<Dim> divisors = parts(divisor, Kind::kProduct);
  Polynomial quotient;
  for (const auto& [term, weight] : dividend) {
    const std::vector<Dim> factors = parts(term, Kind::kProduct);
    std::vector<Dim> rest;
    std::set_difference(factors.begin(), factors.end(), divisors.begin(), divisors.end(), std::back_inserter(rest),
                        DimOrder{});
    if (weight == kInt64Min || weight % divisor_weight != 0 || rest.size() + divisors.size() != factors.size()) {
      return std::nullopt;
    }
    quotient[monomial(rest)] = weight / divisor_weight;
  }
  return collect(quotient);
}

// The exact quotient, if either it or the divisor is a single term.
std::optional<Dim> divide_exactly(const Dim& a, const Dim& b) {
  const Polynomial dividend = expand(a);
  const Polynomial divisor = expand(b);
  const auto& [lead, lead_weight] = *divisor.rbegin();
  if (divisor.size() == 1) return divide_terms(dividend, lead, lead_weight);
  if (divisor.size() != dividend.size()) return std::nullopt;
  for (const auto& term : dividend) {
    const auto quotient = divide_terms({term}, lead, lead_weight);
    if (quotient && *quotient * b == a) return quotient;
  }
  return std::nullopt;
}

// Multiples of the divisor leave the division, and nested divisions merge. This is what makes the extents of two
// branches of strided convolutions compare equal.
Dim divide_by_positive(const Dim& a, int64_t divisor) {
  Polynomial whole;
  Polynomial rest;
  int64_t common = divisor;
  for (const auto& [term, weight] : expand(a)) {
    if (term == 1 || weight % divisor == 0) whole[term] = div_down(weight, divisor);
    if (weight % divisor == 0) continue;
    rest[term] = term == 1 ? (weight % divisor + (weight < 0 ? divisor : 0)) : weight;
    if (term != 1) common = std::gcd(common, weight % divisor);
  }
  for (auto& [term, weight] : rest) weight /= common;
  divisor /= common;

  const Dim remainder = collect(rest);
  if (remainder.is_constant()) return collect(whole);
  const int64_t offset = rest[1];
  if (const Dim inner = remainder - offset; is(inner, Kind::kFloorDiv)) {
    const Dim& by = inner.expr()->operands[1];
    int64_t combined = 0;
    if (by.is_constant() && !__builtin_mul_overflow(by.constant(), divisor, &combined)) {
      return collect(whole) + divide_by_positive(inner.expr()->operands[0] + by * offset, combined);
    }
  }
  const Bounds range{div_down(remainder.lower(), divisor), div_down(remainder.upper(), divisor)};
  return collect(whole) + make(Kind::kFloorDiv, {remainder, divisor}, range);
}

// Whether a - b can be formed without overflow. Files use the extreme integers to mean "no bound".
bool can_subtract(const Dim& a, const Dim& b) {
  const auto moderate = [](const Dim& dim) {
    return !dim.is_constant() || (dim.constant() > kInt64Min / 2 && dim.constant() < kInt64Max / 2);
  };
  return moderate(a) && moderate(b);
}

bool provably_at_most(const Dim& a, const Dim& b) {
  if (a == b || a.upper() <= b.lower()) return true;
  if (is(a, Kind::kMin) && (a.expr()->operands[0] == b || a.expr()->operands[1] == b)) return true;
  if (is(b, Kind::kMax) && (b.expr()->operands[0] == a || b.expr()->operands[1] == a)) return true;
  return can_subtract(a, b) && (a - b).upper() <= 0;
}

std::vector<Dim> sorted(const Dim& a, const Dim& b) { return DimOrder{}(a, b) ? std::vector{a, b} : std::vector{b, a}; }

}  // namespace

bool Dim::is_symbol() const { return is(*this, Kind::kSymbol); }
int64_t Dim::lower() const { return is_constant() ? constant_ : expr_->lower; }
int64_t Dim::upper() const { return is_constant() ? constant_ : expr_->upper; }

bool DimOrder::operator()(const Dim& a, const Dim& b) const {
  const auto key = [](const Dim& dim) { return std::pair(dim.is_constant() ? -1 : dim.expr()->id, dim.constant()); };
  return key(a) < key(b);
}

Dim operator+(const Dim& a, const Dim& b) {
  return a.is_constant() && b.is_constant() ? checked_add(a.constant(), b.constant()) : add_scaled(a, b, 1);
}

Dim operator-(const Dim& a, const Dim& b) {
  if (!a.is_constant() || !b.is_constant()) return add_scaled(a, b, -1);
  return checked_add(a.constant(), checked_mul(b.constant(), -1));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant())
    return b.is_constant() ? checked_mul(a.constant(), b.constant()) : add_scaled(0, b, a.constant());
  if (b.is_constant()) return b * a;
  const Polynomial left = expand(a);
  const Polynomial right = expand(b);
  if (left.size() * right.size() > kMaxExpandedTerms) return monomial(sorted(a, b));
  Polynomial terms;
  for (const auto& [x, x_weight] : left) {
    for (const auto& [y, y_weight] : right) {
      std::vector<Dim> factors = merged(parts(x, Kind::kProduct), parts(y, Kind::kProduct));
      int64_t& weight = terms[monomial(factors.size() > kMaxFactors ? sorted(x, y) : std::move(factors))];
      weight = checked_add(weight, checked_mul(x_weight, y_weight));
    }
  }
  return collect(terms);
}

Dim floor_div(const Dim& a, const Dim& b) {
  validate(b != 0, "a size is divided by zero");
  if (b.is_constant()) return b.constant() > 0 ? divide_by_positive(a, b.constant()) : floor_div(0 - a, 0 - b);
  if (const auto quotient = divide_exactly(a, b)) return *quotient;
  const bool natural = a.lower() >= 0 && b.lower() >= 0;
  return make(Kind::kFloorDiv, {a, b}, natural ? Bounds{0, a.upper()} : Bounds{kInt64Min, kInt64Max});
}

Dim ceil_div(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant() && b.constant() > 0) return div_up(a.constant(), b.constant());
  const bool small_divisor = b.is_constant() && b.constant() > 0 && b.constant() <= DimTable::kMaxExtent;
  return small_divisor ? floor_div(a + (b - 1), b) : 0 - floor_div(0 - a, b);
}

Dim min(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  return make(Kind::kMin, sorted(a, b), {std::min(a.lower(), b.lower()), std::min(a.upper(), b.upper())});
}

Dim max(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return b;
  if (provably_at_most(b, a)) return a;
  return make(Kind::kMax, sorted(a, b), {std::max(a.lower(), b.lower()), std::max(a.upper(), b.upper())});
}

Dim clamp(const Dim& value, const Dim& low, const Dim& high) { return min(max(value, low), high); }

Dim select(const Dim& condition, const Dim& if_true, const Dim& if_false) {
  if (condition.is_constant()) return condition == 0 ? if_false : if_true;
  if (if_true == if_false) return if_true;
  return make(Kind::kSelect, {condition, if_true, if_false},
              {std::min(if_true.lower(), if_false.lower()), std::max(if_true.upper(), if_false.upper())});
}

Dim equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  if (a.upper() < b.lower() || b.upper() < a.lower()) return 0;
  const Dim difference = DimOrder{}(a, b) ? b - a : a - b;
  if (difference.lower() > 0 || difference.upper() < 0) return 0;
  return make(Kind::kIsZero, {difference}, {0, 1});
}

Dim less(const Dim& a, const Dim& b) {
  if (a.upper() < b.lower()) return 1;
  if (provably_at_most(b, a)) return 0;
  const Dim difference = a - b;
  return difference.upper() < 0 ? 1 : make(Kind::kIsNegative, {difference}, {0, 1});
}

// A flat set of operands, so that broadcasting against the same extent again changes nothing.
Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a.is_constant() || b.is_constant()) return a.is_constant() && a != 1 ? a : b;
  std::vector<Dim> operands = merged(parts(a, Kind::kBroadcast), parts(b, Kind::kBroadcast));
  operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
  return make(Kind::kBroadcast, std::move(operands), {std::min(a.lower(), b.lower()), std::max(a.upper(), b.upper())});
}

Dim can_broadcast(const Dim& a, const Dim& b) { return either(equal(a, b), either(equal(a, 1), equal(b, 1))); }

// Each step with an expression interns another, so the constants come in at once.
Dim product(std::span<const Dim> dims) {
  Dim constant = 1;
  Dim varying = 1;
  for (const Dim& dim : dims) {
    Dim& part = dim.is_constant() ? constant : varying;
    part = part == 1 ? dim : part * dim;
  }
  return constant * varying;
}

bool is_constant(std::span<const Dim> dims) {
  return std::all_of(dims.begin(), dims.end(), [](const Dim& dim) { return dim.is_constant(); });
}

Shape to_shape(std::span<const int64_t> extents) { return {extents.begin(), extents.end()}; }

Dim DimTable::symbol(std::string name, int64_t lower, int64_t upper) {
  return add({.name = name.empty() ? text("s{}", size()) : std::move(name), .lower = lower, .upper = upper});
}

Dim DimTable::intern(DimExpr expr) {
  if (expr.operands.size() > kMaxOperands) fail<LimitError>("a shape expression has more than {} terms", kMaxOperands);
  count_work(256 * std::ssize(expr.operands));
  std::vector<int64_t> key;
  key.reserve(3 * expr.operands.size() + 1);
  key = expr.weights;
  for (const Dim& operand : expr.operands) {
    key.insert(key.end(), {operand.is_constant() ? -1 : operand.expr()->id, operand.constant()});
    if (!operand.is_constant()) expr.depth = std::max(expr.depth, operand.expr()->depth + 1);
  }
  key.push_back(static_cast<int64_t>(expr.kind));
  if (const auto found = interned_.find(key); found != interned_.end()) return found->second;
  if (expr.depth > kMaxDepth) fail<LimitError>("a shape expression is nested more than {} deep", kMaxDepth);
  return interned_[std::move(key)] = add(std::move(expr));
}

Dim DimTable::add(DimExpr expr) {
  count_structure(2 * sizeof expr + expr.name.size() + 3 * sizeof(Dim) * expr.operands.size());  // With its key.
  expr.id = static_cast<int>(exprs_.size());
  expr.table = this;
  return Dim(exprs_.emplace_back(std::move(expr)));
}

}  // namespace redpoll
