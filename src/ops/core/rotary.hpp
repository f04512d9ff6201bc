// The rotary position embedding, which turns pairs of elements in each row: (a, b) becomes
// (a * cos - b * sin, b * cos + a * sin).
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Which elements form the pairs, and which entries of a row of angles each takes.
enum class Pairing {
  kNeighbours,       ///< Elements 2i and 2i + 1, with entry i.
  kHalves,           ///< Elements i and pairs + i, with entry i.
  kHalvesOwnAngles,  ///< The same elements, each with the entry of its own number.
};

struct RotaryOperands {
  Value* x;
  Value* cosines;  ///< Rows of angles, which broadcast against the rows of x. With `positions`, a table of such rows.
  Value* sines;
  Value* positions = nullptr;  ///< Integers that pick rows of the tables. They broadcast against x's leading axes.
};

struct Rotary final : Operator {
  enum Input : size_t { kX, kCosines, kSines, kPositions };

  Rotary(Pairing how, const Dim& count, bool picks) : pairing(how), pairs(count), has_positions(picks) {}
  std::string_view name() const override { return "Rotary"; }
  bool is_foldable() const override { return pairs.is_constant(); }
  void evaluate(const Call& call) const override;

  /// Element `index` of the positions. Throws InputError unless it is one of the tables' `rows`.
  static int64_t position(const Call& call, int64_t index, int64_t rows);

  Pairing pairing;
  Dim pairs;           ///< They lie at the start of each row. The other elements pass unchanged.
  bool has_positions;  ///< They have a last axis of 1, so that they line up with x.
};

Value* rotary(Builder& b, const RotaryOperands& operands, Pairing pairing, const Dim& pairs);

}  // namespace redpoll
