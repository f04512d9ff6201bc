// A pattern is an expression that reads like the subgraph that it finds:
//
//   static const Pattern x, epsilon = pattern::scalar();
//   static const Pattern softsign = x / (pattern::unary(UnaryKind::kAbs, x) + epsilon);
//   if (const Match m = softsign.match(node.output())) return fused(b, m[x], m.number(epsilon));
//
// Every pattern is also a capture: m[p] is the value that p stood for, and a pattern that occurs twice stands for the
// same value both times. Patterns are immutable, so build each once and share it between threads.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"
#include "ir/graph.hpp"
#include "ops/core/functions.hpp"

namespace redpoll {

class Match;

namespace pattern {
struct Term;
class Search;
}  // namespace pattern

class Pattern {
 public:
  /// Any value.
  Pattern();
  /// A constant with one element, which is this number as nearly as float32 or its own type can hold it.
  Pattern(double number);
  explicit Pattern(pattern::Term term);

  /// The same, where a condition holds. It is asked once this pattern has matched, so the second form sees the captures
  /// inside this pattern and to its left. `reason` is a literal for Match::why.
  Pattern where(std::function<bool(const Value*)> holds, std::string_view reason = {}) const;
  Pattern where(std::function<bool(const Match&)> holds, std::string_view reason = {}) const;

  /// The same, where nothing else needs the value.
  Pattern used_once(std::string_view reason = {}) const;

  /// The first way in which `value` matches. Operands are tried in their own order before they are swapped.
  Match match(const Value* value) const;

  /// Offers each way in which `value` matches to `build`, and returns the first result that is not null.
  Value* apply(const Value* value, FunctionRef<Value*(const Match&)> build) const;

 private:
  friend class Match;
  friend class pattern::Search;

  std::shared_ptr<const pattern::Term> term_;
};

class Match {
 public:
  explicit operator bool() const { return found_; }

  /// Null if the pattern is in an alternative that was not taken, or is an optional operand that is absent.
  Value* operator[](const Pattern& part) const;

  /// These three need a part that has matched: an operator, or for `number` a scalar.
  const Node& node(const Pattern& part) const { return *(*this)[part]->producer; }
  template <class T>
  const T& op(const Pattern& part) const {
    return static_cast<const T&>(*node(part).op);
  }
  double number(const Pattern& part) const;

  /// For a subgraph that has the pattern's form but breaks a condition with a reason, that reason. Otherwise empty.
  std::string_view why() const { return why_; }

 private:
  friend class pattern::Search;

  std::vector<std::pair<const pattern::Term*, Value*>> captures_;
  std::string_view why_;
  bool found_ = false;
};

/// The first of the two that lets the whole pattern match. `x * scale | x` is x with an optional wrapper.
Pattern operator|(const Pattern& first, const Pattern& second);

/// Both stand for the same value.
Pattern operator&(const Pattern& first, const Pattern& second);

Pattern operator+(const Pattern& x, const Pattern& y);
Pattern operator-(const Pattern& x, const Pattern& y);
Pattern operator*(const Pattern& x, const Pattern& y);
Pattern operator/(const Pattern& x, const Pattern& y);

namespace pattern {

Pattern constant();
/// A constant with one element, of any rank.
Pattern scalar();

Pattern unary(UnaryKind kind, const Pattern& x);
/// Takes its operands in either order if the function commutes.
Pattern binary(BinaryKind kind, const Pattern& x, const Pattern& y);

/// As an operand of `op`: one that a node may lack, such as a bias.
Pattern optional(const Pattern& operand);
/// As the last operand of `op`: all that remain, if any. Each must match `each`, whose captures are not kept.
Pattern rest(const Pattern& each = {});

/// A result of a node whose operator `accepts`, and whose inputs are `operands`, in this order.
Pattern op_if(std::function<bool(const Op&)> accepts, std::vector<Pattern> operands = {rest()});

/// The operator as a T, which may be a base class such as Elementwise. Null if it is not one.
template <class T>
const T* op_as(const Op& op) {
  if constexpr (std::is_final_v<T>) return typeid(op) == typeid(T) ? static_cast<const T*>(&op) : nullptr;
  return dynamic_cast<const T*>(&op);
}

/// A result of an operator of class T.
template <class T>
Pattern op(std::vector<Pattern> operands = {rest()}) {
  return op_if(
      +[](const Op& op) { return op_as<T>(op) != nullptr; }, std::move(operands));
}

/// The same, where `accepts(const T&)`.
template <class T, class Predicate>
Pattern op(std::vector<Pattern> operands, Predicate accepts) {
  return op_if([accepts](const Op& op) { return op_as<T>(op) != nullptr && accepts(static_cast<const T&>(op)); },
               std::move(operands));
}

/// `inner` behind up to eight nodes, each of which matches `wrapper` and is followed to its first input. As many as can
/// be are passed. The captures of `wrapper` are not kept.
Pattern behind(const Pattern& wrapper, const Pattern& inner);

/// A reshape or a transpose that only adds, drops or moves axes of extent 1.
Pattern view();

/// `inner`, or views of it. Views change how a value broadcasts, so check the shapes that the rewrite relies on.
inline Pattern viewed(const Pattern& inner) { return behind(view(), inner); }

}  // namespace pattern
}  // namespace redpoll
