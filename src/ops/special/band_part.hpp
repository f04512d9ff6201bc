#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Keeps the elements of each matrix for which first <= column - row <= last, and writes zero elsewhere.
/// It selects and does not multiply, so Inf and NaN outside the band become zero too.
struct BandPart final : Operator {
  BandPart(const Dim& first_diagonal, const Dim& last_diagonal) : first(first_diagonal), last(last_diagonal) {}
  std::string_view name() const override { return "BandPart"; }
  bool is_foldable() const override { return first.is_constant() && last.is_constant(); }
  void evaluate(const Call& call) const override;

  Dim first;
  Dim last;
};

/// Keeps `below` diagonals under the main one and `above` over it. A negative count keeps that whole side.
Value* band_part(Builder& b, Value* x, const Dim& below, const Dim& above);

/// Keeps the diagonals from `first` to `last`, where 0 is the main one and those above it are positive.
Value* keep_diagonals(Builder& b, Value* x, const Dim& first, const Dim& last);

}  // namespace redpoll
