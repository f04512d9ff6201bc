#include "ops/core/recurrent.hpp"
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::mnn {
namespace {

// Gives [steps, directions, batch, width], then the last states and memories as [directions, batch, width].
Values both_directions(Builder& b, Cell cell, int64_t directions, FunctionRef<RecurrentOperands(int64_t)> operands) {
  validate(directions == 1 || directions == 2, "there cannot be {} directions", directions);
  std::array<Values, 3> parts;
  for (int64_t direction = 0; direction < directions; ++direction) {
    cell.reverse = direction == 1;
    const Values results = recurrent(b, cell, operands(direction));
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
  }
  return {stack(b, parts[0], 1), stack(b, parts[1], 0), stack(b, parts[2], 0)};
}

// Operands, all but the first by direction: the steps, their weights, the state's weights, the bias, the first state
// and the first memory.
template <Cell::Kind kKind>
Results lower_layer(Builder& b, const Operands& x) {
  return both_directions(b, {.kind = kKind}, demand_extents(x[1])[x[1]->axis(0)], [&](int64_t direction) {
    const auto own = [&](size_t i) { return x.optional(i) != nullptr ? pick(b, x[i], 0, direction) : nullptr; };
    Value* projected = matmul(b, x[0], transpose_matrices(b, own(1)));
    return RecurrentOperands{add(b, projected, pick(b, x[3], 0, direction)), pick(b, x[2], 0, direction), own(4),
                             own(5)};
  });
}

template <Cell::Kind kKind>
Lowering read_layer(Operation& n) {
  n.find<fb::Lstm>();  // They only repeat the width.
  return lower_layer<kKind>;
}

// Caffe's form holds its weights, in three arrays or all in one, and takes [batch, steps, 1, features].
Lowering read_lstm(Operation& n) {
  if (n.formats.size() > 2) return read_layer<Cell::Kind::kLstm>(n);
  const auto& options = n.options<fb::Lstm>();
  if (options.coded_weights() != nullptr) fail<UnsupportedError>("coded weights");
  const auto array = [&](const fb::Blob* blob) { return n.storage.floats(blob != nullptr ? blob->floats() : nullptr); };
  const Dim width = options.width();
  return [width, arrays = std::array{array(options.weights()), array(options.state_weights()), array(options.bias())}](
             Builder& b, const Operands& x) {
    Values stored{b.constant(arrays[0]), b.constant(arrays[1]), b.constant(arrays[2])};
    const bool is_joined = arrays[1].size() == 0;
    if (is_joined) {
      const Dim rest = 4 * width * (width + 2);
      stored = split(b, stored[0], 0, {stored[0]->dim(0) - rest, 4 * width * width, 8 * width});
      stored[2] = arrays[2].size() > 0 ? b.constant(arrays[2]) : slice_axis(b, stored[2], 0, 0, 4 * width);
    }
    if (stored[2]->dim(0) == 8 * width) {
      const Values halves = split_evenly(b, stored[2], 0, 2);
      stored[2] = add(b, halves[0], halves[1]);
    }
    // Where the input, output, forget and candidate gates are.
    Value* order = b.integers(is_joined ? std::array<int64_t, 4>{0, 3, 1, 2} : std::array<int64_t, 4>{0, 2, 1, 3});
    for (Value*& part : stored) {
      part = reshape_inferring(b, gather(b, reshape_inferring(b, part, {4, -1}), order, 0), {4 * width, -1});
    }
    Value* steps = move_axis(b, squeeze(b, x[0], {2}), 0, 1);
    Value* projected = add(b, matmul(b, steps, transpose_matrices(b, stored[0])), squeeze(b, stored[2], {1}));
    return unsqueeze(b, move_axis(b, recurrent(b, {.kind = Cell::Kind::kLstm}, {projected, stored[1]})[0], 0, 1), {2});
  };
}

// After the steps come five operands for each direction, and then perhaps the first states. Weights have rows for the
// features and then for the state.
Lowering read_gru(Operation& n) {
  enum : size_t {
    kGateWeights = 1,
    kGateBias,
    kCandidateWeights,
    kCandidateBias,
    kStateBias,
    kPerDirection = kStateBias
  };
  const auto& options = n.options<fb::Gru>();
  if (n.formats.size() <= kPerDirection) fail<UnsupportedError>("the early form that holds its own weights");
  return [cell = Cell{.kind = Cell::Kind::kGru, .resets_product = options.resets_product()},
          width = Dim(options.width()), directions = options.bidirectional() ? 2 : 1,
          gives_all_steps = options.gives_all_steps()](Builder& b, const Operands& x) {
    const Values results = both_directions(b, cell, directions, [&](int64_t direction) {
      const auto own = [&](size_t i) { return x[direction * kPerDirection + i]; };
      const auto vector = [&](size_t i) { return reshape_inferring(b, own(i), {-1}); };
      Value* joined = concat(b, {own(kGateWeights), own(kCandidateWeights)}, 1);
      const Values weights = split(b, joined, 0, {joined->dim(0) - width, width});
      Values state_bias = split(b, vector(kStateBias), 0, {2 * width, width});
      Value* inner_bias =
          cell.resets_product ? std::exchange(state_bias[1], filled(b, joined->dtype(), {width}, 0)) : nullptr;
      Value* bias = add(b, concat(b, {vector(kGateBias), vector(kCandidateBias)}, 0), concat(b, state_bias, 0));
      Value* first = x.optional(directions * kPerDirection + 1);
      return RecurrentOperands{.projected = add(b, matmul(b, x[0], weights[0]), bias),
                               .weights = transpose_matrices(b, weights[1]),
                               .state = first != nullptr ? pick(b, first, 0, direction) : nullptr,
                               .extra = inner_bias};
    });
    return gives_all_steps ? results : Values{results[1]};
  };
}

// One step of TensorFlow's fused cell, which gives all that it computes on the way.
Lowering read_lstm_cell(Operation& n) {
  enum : size_t { kInput, kMemory, kState, kWeights, kInputPeephole, kForgetPeephole, kOutputPeephole, kBias };
  const auto& options = n.options<fb::LstmCell>();
  return [limit = options.clip(), forget_bias = options.forget_bias(), has_peepholes = options.has_peepholes()](
             Builder& b, const Operands& x) {
    const auto gate = [&](Value* sum, Value* memory, size_t peephole) {
      return unary(b, UnaryKind::kSigmoid, has_peepholes ? add(b, sum, mul(b, memory, x[peephole])) : sum);
    };
    const Values sums =
        split_evenly(b, add(b, matmul(b, concat(b, {x[kInput], x[kState]}, 1), x[kWeights]), x[kBias]), 1, 4);
    Value* input = gate(sums[0], x[kMemory], kInputPeephole);
    Value* candidate = unary(b, UnaryKind::kTanh, sums[1]);
    Value* forget = gate(add(b, sums[2], forget_bias), x[kMemory], kForgetPeephole);
    Value* memory = add(b, mul(b, candidate, input), mul(b, x[kMemory], forget));
    if (limit > 0) memory = clip(b, memory, -limit, limit);
    Value* output = gate(sums[3], memory, kOutputPeephole);
    Value* squashed = unary(b, UnaryKind::kTanh, memory);
    return Values{input, memory, forget, output, candidate, squashed, mul(b, squashed, output)};
  };
}

constexpr OperatorEntry kRecurrentTable[] = {
    {OpType::LSTM, read_lstm},
    {OpType::LSTMBlockCell, read_lstm_cell},
    {OpType::RNN, read_layer<Cell::Kind::kPlain>},
    {OpType::RNNSequenceGRU, read_gru},
};

}  // namespace

OperatorTable recurrent_operators() { return kRecurrentTable; }

}  // namespace redpoll::mnn
