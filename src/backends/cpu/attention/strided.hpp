// Operators that read their operands where they lie, through any transposes, slices and broadcasts.
#pragma once

#include "passes/views.hpp"

namespace redpoll::cpu {

/// transpose(op(a view of each input), result). The transpose leaves the last axis in place.
template <class Base>
struct Strided final : Op {
  Strided(std::string_view shown, Base base) : step_name(shown), op(std::move(base)) {}
  std::string_view name() const override { return step_name; }

  std::string_view step_name;
  Base op;
  std::vector<StridedView> views;
  Permutation result;
};

}  // namespace redpoll::cpu
