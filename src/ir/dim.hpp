// Symbolic integers: the extents of shapes, and the elements of the small tensors that compute them.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/extents.hpp"

namespace redpoll {

struct DimExpr;

/// A constant, or an interned expression over symbols.
///
/// Expressions are kept in a normal form, so `==` means "equal for every input". It is not complete: Dims that
/// compare unequal may still always agree. Conditions are Dims too, with the values 0 and 1.
class Dim {
 public:
  Dim() = default;
  Dim(int64_t constant) : constant_(constant) {}
  explicit Dim(DimExpr& expr) : expr_(&expr) {}

  bool is_constant() const { return expr_ == nullptr; }
  bool is_symbol() const;
  int64_t constant() const { return constant_; }
  DimExpr* expr() const { return expr_; }

  /// Bounds that hold for every input.
  int64_t lower() const;
  int64_t upper() const;

  bool operator==(const Dim&) const = default;

 private:
  int64_t constant_ = 0;
  DimExpr* expr_ = nullptr;
};

/// Orders Dims by age, which is the same on every run.
struct DimOrder {
  bool operator()(const Dim& a, const Dim& b) const;
};

using Shape = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim clamp(const Dim& value, const Dim& low, const Dim& high);
Dim select(const Dim& condition, const Dim& if_true, const Dim& if_false);
Dim equal(const Dim& a, const Dim& b);
Dim less(const Dim& a, const Dim& b);
inline Dim negation(const Dim& condition) { return 1 - condition; }
inline Dim less_equal(const Dim& a, const Dim& b) { return negation(less(b, a)); }
inline Dim both(const Dim& a, const Dim& b) { return min(a, b); }
inline Dim either(const Dim& a, const Dim& b) { return max(a, b); }

/// The extent that `a` and `b` broadcast to, given that they can.
Dim broadcast(const Dim& a, const Dim& b);

/// The condition under which they can.
Dim can_broadcast(const Dim& a, const Dim& b);

Dim product(std::span<const Dim> dims);
bool is_constant(std::span<const Dim> dims);
Shape to_shape(std::span<const int64_t> extents);

std::string to_string(const Dim& dim);
std::string to_string(const Shape& shape);

/// A node of an expression. Only the algebra and DimValues look inside.
struct DimExpr {
  enum class Kind { kSymbol, kSum, kProduct, kFloorDiv, kMin, kMax, kIsZero, kIsNegative, kSelect, kBroadcast };

  Kind kind = Kind::kSymbol;
  std::vector<Dim> operands;
  std::vector<int64_t> weights;  // Of a sum's operands.
  std::string name;              // Of a symbol.
  int64_t lower = kInt64Min;
  int64_t upper = kInt64Max;
  int id = 0;
  int depth = 0;
  class DimTable* table = nullptr;
};

/// Owns the symbols and expressions of one graph.
class DimTable {
 public:
  /// No extent of a tensor in memory comes near this; the gap keeps sums of extents from overflowing.
  static constexpr int64_t kMaxExtent = int64_t{1} << 56;

  DimTable() = default;
  DimTable(const DimTable&) = delete;
  DimTable& operator=(const DimTable&) = delete;

  /// A new symbol, which a run gives a value within the bounds. It is numbered if `name` is empty.
  Dim symbol(std::string name = {}, int64_t lower = 0, int64_t upper = kMaxExtent);

  /// The one expression with this kind, these operands and these weights.
  Dim intern(DimExpr expr);

  size_t size() const { return exprs_.size(); }
  const std::deque<DimExpr>& exprs() const { return exprs_; }

 private:
  Dim add(DimExpr expr);

  std::deque<DimExpr> exprs_;  // Operands come before their users.
  std::map<std::vector<int64_t>, Dim> interned_;
};

}  // namespace redpoll
