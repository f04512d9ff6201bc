#include <cctype>
#include <cmath>

#include "import/onnx/operators/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/recurrent.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

// All directions' functions in a row. Each takes the next alpha and beta, if it has any use for them.
std::vector<UnaryFunction> activations_of(const Operation& n) {
  using enum UnaryKind;
  struct Known {
    UnaryFunction defaults;
    size_t parameters;
  };
  static const std::map<std::string, Known> known{{"relu", {{kClamp, 0, INFINITY}, 0}},
                                                  {"tanh", {{kTanh}, 0}},
                                                  {"sigmoid", {{kSigmoid}, 0}},
                                                  {"affine", {{kAffine, 1, 0}, 2}},
                                                  {"leakyrelu", {{kLeakyRelu, 0.01F}, 1}},
                                                  {"thresholdedrelu", {{kThreshold, 1}, 1}},
                                                  {"scaledtanh", {{kScaledTanh, 1, 1}, 2}},
                                                  {"hardsigmoid", {{kHardSigmoid, 0.2F, 0.5F}, 2}},
                                                  {"elu", {{kElu, 1}, 1}},
                                                  {"softsign", {{kSoftsign}, 0}},
                                                  {"softplus", {{kSoftplus}, 0}}};
  const std::vector<float> alphas = n.reals("activation_alpha");
  const std::vector<float> betas = n.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<UnaryFunction> functions;
  for (std::string name : n.texts("activations")) {
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (!known.contains(name)) fail<UnsupportedError>("the activation '{}'", name);
    UnaryFunction& function = functions.emplace_back(known.at(name).defaults);
    if (known.at(name).parameters > 0 && alpha != alphas.end()) function.alpha = *alpha++;
    if (known.at(name).parameters > 1 && beta != betas.end()) function.beta = *beta++;
  }
  return functions;
}

Cell cell_of(const Operation& n, Cell::Kind kind, int direction, bool reverse) {
  Cell cell{.kind = kind,
            .clip = n.real("clip", INFINITY),
            .resets_product = n.flag("linear_before_reset"),
            .couples_gates = n.flag("input_forget"),
            .reverse = reverse};
  validate(cell.clip > 0, "the clip must be positive, but is {}", cell.clip);
  std::vector<UnaryFunction*> slots{&cell.gate, &cell.candidate, &cell.output};
  if (kind != Cell::Kind::kLstm) slots.pop_back();
  if (kind == Cell::Kind::kPlain) slots.erase(slots.begin());
  const std::vector<UnaryFunction> functions = activations_of(n);
  validate(functions.empty() || functions.size() >= (direction + 1) * slots.size(), "there are too few activations");
  for (size_t i = 0; i < slots.size() && !functions.empty(); ++i) *slots[i] = functions[direction * slots.size() + i];
  return cell;
}

Values run_direction(Builder& b, const Operation& n, const Cell& cell, int direction) {
  const bool batch_first = n.flag("layout");
  const auto required = [&](size_t input, int axis = 0) {
    return pick(b, at_least_float32(b, n[input]), axis, direction);
  };
  const auto own = [&](size_t input, int axis = 0) {
    return n.optional(input) != nullptr ? required(input, axis) : nullptr;
  };
  Value* x = at_least_float32(b, batch_first ? move_axis(b, n[0], 0, 1) : n[0]);
  RecurrentOperands operands{matmul(b, x, transpose_matrices(b, required(1))),
                             required(2),
                             own(5, batch_first ? 1 : 0),
                             own(6, batch_first ? 1 : 0),
                             n.optional(4),
                             own(7)};
  if (n.optional(3) != nullptr) {
    Values biases = split_evenly(b, own(3), 0, 2);
    if (cell.kind == Cell::Kind::kGru && cell.resets_product) {
      const Dim width = operands.weights->dim(1);
      operands.extra = slice_axis(b, biases[1], 0, 2 * width, width);
      biases[1] = pad(b, slice_axis(b, biases[1], 0, 0, 2 * width), {0}, {width});
    }
    operands.projected = add(b, operands.projected, add(b, biases[0], biases[1]));
  }
  Values results = recurrent(b, cell, operands);
  if (operands.lengths == nullptr) return results;
  // ONNX Runtime ends a row that has no steps with zeros, and not with its initial state.
  Value* has_steps = cast(b, reshape(b, operands.lengths, {x->dim(1), 1}), DType::kBool);
  for (const size_t last : {Recurrent::kLastState, Recurrent::kLastMemory})
    results[last] = select(b, has_steps, results[last], b.scalar(x->dtype(), 0));
  return results;
}

Values run_directions(Builder& b, const Operation& n, Cell::Kind kind, bool rounds_state) {
  const auto reversals = n.choice<std::vector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  std::array<Values, 3> parts;
  for (int direction = 0; direction < std::ssize(reversals); ++direction) {
    Cell cell = cell_of(n, kind, direction, reversals[direction]);
    cell.rounds_state = rounds_state;
    const Values results = run_direction(b, n, cell, direction);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(cast(b, results[i], n[0]->dtype()));
  }
  if (n.flag("layout"))
    return {move_axis(b, stack(b, parts[0], 2), 1, 0), stack(b, parts[1], 1), stack(b, parts[2], 1)};
  return {stack(b, parts[0], 1), stack(b, parts[1], 0), stack(b, parts[2], 0)};
}

template <Cell::Kind kKind>
Values lower_recurrent(Builder& b, const Operation& n) {
  return run_directions(b, n, kKind, false);
}

constexpr OperatorEntry kRecurrentTable[] = {
    {"GRU", lower_recurrent<Cell::Kind::kGru>,
     "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset "
     "output_sequence"},
    {"LSTM", lower_recurrent<Cell::Kind::kLstm>,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout output_sequence"},
    {"RNN", lower_recurrent<Cell::Kind::kPlain>,
     "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence"},
};

}  // namespace

Values lstm_of_rounded_state(Builder& b, const Operation& n) { return run_directions(b, n, Cell::Kind::kLstm, true); }

OperatorTable recurrent_operators() { return kRecurrentTable; }

}  // namespace redpoll::onnx
