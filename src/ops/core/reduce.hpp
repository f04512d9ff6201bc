// Operators that combine the elements along axes.
#pragma once

#include <bitset>

#include "ops/builder/builder.hpp"
#include "ops/core/functions.hpp"

namespace redpoll {

using AxisSet = std::bitset<kMaxRank>;

/// The reduced axes stay, with the extent 1.
struct Reduce final : Operator {
  Reduce(ReduceKind how, AxisSet over) : kind(how), axes(over) {}
  std::string_view name() const override { return "Reduce"; }
  void evaluate(const Call& call) const override;

  ReduceKind kind;
  AxisSet axes;
};

struct ArgReduce final : Operator {
  ArgReduce(ReduceKind how, int along, bool last) : kind(how), axis(along), last_of_ties(last) {}
  std::string_view name() const override { return "ArgReduce"; }
  void evaluate(const Call& call) const override;

  ReduceKind kind;
  int axis;
  bool last_of_ties;
};

struct Cumulate final : Operator {
  Cumulate(ReduceKind how, int along, bool skips_own, bool backwards)
      : kind(how), axis(along), exclusive(skips_own), reverse(backwards) {}
  std::string_view name() const override { return "Cumulate"; }
  void evaluate(const Call& call) const override;

  ReduceKind kind;
  int axis;
  bool exclusive;
  bool reverse;
};

/// Axes may be negative or repeated. With none, the result is `x`.
Value* reduce(Builder& b, ReduceKind kind, Value* x, const std::vector<int64_t>& axes, bool keep_axes = true);

/// The axes of `x` from `first` to its last.
std::vector<int64_t> axes_from(const Value* x, int first = 0);

/// The int64 index of the least or greatest element, where NaN beats both. Ties go to the first or to the last.
Value* arg_reduce(Builder& b, ReduceKind kind, Value* x, int64_t axis, bool keep_axis, bool last_of_ties = false);

/// Running sums or products. If `exclusive`, each result leaves out its own element.
Value* cumulate(Builder& b, ReduceKind kind, Value* x, int64_t axis, bool exclusive = false, bool reverse = false);

}  // namespace redpoll
