// One direction of a recurrent layer. The product with the inputs does not depend on the state, so it is a MatMul
// over all steps at once, and this operator holds only what must go step by step.
#pragma once

#include <array>
#include <cmath>

#include "ops/builder/builder.hpp"
#include "ops/core/functions.hpp"

namespace redpoll {

struct Cell {
  /// With the gates in the order in which they are stored.
  enum class Kind {
    kPlain,
    kGru,   ///< Update, reset, candidate.
    kLstm,  ///< Input, output, forget, candidate.
  };

  int64_t gates() const { return kind == Kind::kLstm ? 4 : (kind == Kind::kGru ? 3 : 1); }

  Kind kind = Kind::kPlain;
  UnaryFunction gate{UnaryKind::kSigmoid};
  UnaryFunction candidate{UnaryKind::kTanh};  ///< The only function of a plain cell.
  UnaryFunction output{UnaryKind::kTanh};     ///< Of an LSTM's memory.
  float clip = INFINITY;                      ///< Bounds the arguments of `gate` and `candidate`.
  float memory_clip = INFINITY;               ///< Bounds an LSTM's memory.
  bool resets_product = false;                ///< A GRU's reset gate scales the product with the state, not the state.
  bool couples_gates = false;                 ///< An LSTM's forget gate is one minus its input gate.
  bool reverse = false;
  bool rounds_state = false;  ///< The product takes each row of the state as `round_to_bytes` leaves it.
};

/// Each number becomes the nearest of 256 even steps, which span all of them and have 0 among them.
void round_to_bytes(std::span<float> numbers);

struct Recurrent final : Operator {
  enum Input : size_t {
    kProjected,  ///< [steps, batch, gates * width]: the inputs times their weights, with the biases.
    kWeights,    ///< [gates * width, width]
    kState,      ///< [batch, width]
    kMemory,     ///< [batch, width]. Only an LSTM changes it.
    kLengths,    ///< Integers of [batch]. Beyond its length a row keeps its state, and gives zeros.
    kExtra,      ///< If given, an LSTM's peepholes of [3 * width], or the bias inside a GRU's reset, of [width].
  };
  enum Output : size_t { kStates, kLastState, kLastMemory };

  explicit Recurrent(const Cell& how) : cell(how) {}
  std::string_view name() const override { return "Recurrent"; }
  void evaluate(const Call& call) const override;
  int64_t working_bytes(const Call& call) const override { return 8 * call.input(kWeights).count(); }

  /// How many steps one row takes. Throws InputError if that is out of range.
  static int64_t length_of(const Call& call, int64_t row);

  Cell cell;
};

/// See Recurrent::Input. All but the first two may be null: the state and the memory then start as zeros.
struct RecurrentOperands {
  Value* projected;
  Value* weights;
  Value* state = nullptr;
  Value* memory = nullptr;
  Value* lengths = nullptr;
  Value* extra = nullptr;
};

/// Gives the state after each step, the last state and the last memory.
Values recurrent(Builder& b, const Cell& cell, const RecurrentOperands& operands);

}  // namespace redpoll
