// Each step is one product for the whole batch, and then the gates, a row at a time.
#include "ops/core/recurrent.hpp"

#include "backends/cpu/creators.hpp"
#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/gemm/packed_weights.hpp"

namespace redpoll::cpu {
namespace {

// A GRU that resets the state itself needs a second product, for the candidate, once the other gates are known.
int64_t early_gates(const Cell& cell) {
  return cell.kind == Cell::Kind::kGru && !cell.resets_product ? 2 : cell.gates();
}

// Whether the microkernels have the whole cell.
bool is_usual(const Cell& cell) {
  return (cell.kind == Cell::Kind::kLstm || (cell.kind == Cell::Kind::kGru && cell.resets_product)) &&
         cell.gate.kind == UnaryKind::kSigmoid && cell.candidate.kind == UnaryKind::kTanh &&
         cell.output.kind == UnaryKind::kTanh && std::isinf(cell.clip) && std::isinf(cell.memory_clip);
}

Weights<> pack_gates(const Value* value, const Cell& cell, const Context& context, PackedWeights& shared) {
  const int64_t width = value->dim(1).constant();
  const int64_t early = early_gates(cell) * width;
  const int64_t late = cell.gates() * width - early;
  const int64_t split = packed_words(context.ukernels, width, early);
  const auto pack = [=, &ukernels = context.ukernels](const float* source, float* packed) {
    ukernels.pack({source, width, early, 1, width}, packed);
    ukernels.pack({source + early * width, width, late, 1, width}, packed + split);
  };
  return {value,
          late > 0 ? "early and late gates" : "gates",
          split + packed_words(context.ukernels, width, late),
          pack,
          context,
          shared};
}

class RecurrentTask {
 public:
  RecurrentTask(const Cell& cell, const Weights<>& weights, const Context& context, const Call& call)
      : cell_(cell),
        weights_(weights),
        ukernels_(context.ukernels),
        call_(call),
        batch_(call.output().shape[1]),
        width_(call.output().shape[2]),
        stride_(cell.gates() * width_),
        early_(gemm_of(early_gates(cell), context)),
        late_(gemm_of(1, context)),
        is_usual_(is_usual(cell)) {}

  int64_t scratch_size() const { return weights_.scratch_size() + batch_ * (stride_ + width_); }

  void operator()(std::byte* scratch) const {
    const float* packed = weights_.get(call_.input(Recurrent::kWeights), as_floats(scratch));
    float* sums = as_floats(scratch) + weights_.scratch_size();
    float* scaled = sums + batch_ * stride_;
    copy_bytes(state(0), call_.input(Recurrent::kState).data, batch_ * width_ * kFloatBytes);
    copy_bytes(memory(0), call_.input(Recurrent::kMemory).data, batch_ * width_ * kFloatBytes);
    const int64_t steps = call_.output().shape[0];
    int64_t shortest = steps;
    for (int64_t row = 0; row < batch_; ++row) shortest = std::min(shortest, Recurrent::length_of(call_, row));
    if (shortest < steps) fill_bytes(call_.output().data, 0, call_.output().bytes());

    WorkBatch work;
    for (int64_t step = 0; step < steps; ++step) {
      work.count(static_cast<int64_t>(early_.cycles()));
      // Calls `body(row, at)` for the rows that have not ended, where `at` numbers their row of the inputs and states.
      const auto for_each_row = [&](const auto& body) {
        for (int64_t row = 0; row < batch_; ++row) {
          const int64_t length = shortest == steps ? steps : Recurrent::length_of(call_, row);
          work.count(4 * stride_);
          if (step < length) body(row, (cell_.reverse ? length - 1 - step : step) * batch_ + row);
        }
      };
      early_.run({cell_.rounds_state ? rounded_state(scaled) : state(0), packed, sums, {}, false, step % 2 == 1});
      if (is_usual_) {
        for_each_row([&](int64_t row, int64_t at) { advance_at_once(row, at, sums + row * stride_); });
        continue;
      }
      for_each_row([&](int64_t row, int64_t at) {
        open_gates(projected(at), sums + row * stride_, state(row), scaled + row * width_);
      });
      if (early_gates(cell_) < cell_.gates())
        late_.run({scaled, packed + packed_words(ukernels_, width_, 2 * width_), sums + 2 * width_});
      for_each_row([&](int64_t row, int64_t at) {
        advance(projected(at), sums + row * stride_, state(row), memory(row));
        std::copy_n(state(row), width_, call_.output().as<float>() + at * width_);
      });
    }
  }

 private:
  using enum BinaryKind;

  Gemm gemm_of(int64_t gates, const Context& context) const {
    return {context.ukernels,
            {.row_shape = {batch_}, .row_strides = {width_}, .tap_k = width_, .n = gates * width_, .c_stride = stride_},
            context.threads};
  }

  const float* projected(int64_t at) const { return call_.input(Recurrent::kProjected).as<float>() + at * stride_; }
  float* state(int64_t row) const { return call_.output(Recurrent::kLastState).as<float>() + row * width_; }
  float* memory(int64_t row) const { return call_.output(Recurrent::kLastMemory).as<float>() + row * width_; }

  const float* rounded_state(float* rounded) const {
    std::copy_n(state(0), batch_ * width_, rounded);
    for (int64_t row = 0; row < batch_; ++row) round_to_bytes({rounded + row * width_, static_cast<size_t>(width_)});
    return rounded;
  }

  void advance_at_once(int64_t row, int64_t at, const float* sums) const {
    float* const result = call_.output().as<float>() + at * width_;
    if (cell_.kind == Cell::Kind::kLstm)
      return ukernels_.advance_lstm(projected(at), sums, width_, memory(row), state(row), result);
    const float* const bias =
        call_.inputs.size() > Recurrent::kExtra ? call_.input(Recurrent::kExtra).as<float>() : nullptr;
    ukernels_.advance_gru(projected(at), sums, width_, bias, state(row), result);
  }

  void combine(BinaryKind kind, const float* x, const float* y, float* result) const {
    ukernels_.binary(kind, {x, false}, {y, false}, result, width_);
  }

  // function(sums + inputs), for some gates in a row.
  void activate(const UnaryFunction& function, const float* inputs, float* sums, int64_t gates) const {
    ukernels_.binary(kAdd, {sums, false}, {inputs, false}, sums, gates * width_);
    if (std::isfinite(cell_.clip))
      ukernels_.unary({UnaryKind::kClamp, -cell_.clip, cell_.clip}, sums, sums, gates * width_);
    ukernels_.unary(function, sums, sums, gates * width_);
  }

  void open_gates(const float* inputs, float* sums, const float* state, float* scaled) const {
    activate(cell_.gate, inputs, sums, cell_.gates() - 1);
    if (early_gates(cell_) < cell_.gates()) combine(kMul, sums + width_, state, scaled);
  }

  void advance(const float* inputs, float* gates, float* state, float* memory) const {
    float* candidate = gates + stride_ - width_;
    if (call_.inputs.size() > Recurrent::kExtra)
      combine(kAdd, candidate, call_.input(Recurrent::kExtra).as<float>(), candidate);
    if (cell_.kind == Cell::Kind::kGru && cell_.resets_product) combine(kMul, candidate, gates + width_, candidate);
    activate(cell_.candidate, inputs + stride_ - width_, candidate, 1);
    if (cell_.kind == Cell::Kind::kPlain) {
      std::copy_n(candidate, width_, state);
    } else if (cell_.kind == Cell::Kind::kGru) {
      ukernels_.ternary(TernaryKind::kScaleDifference, {state, false}, {candidate, false}, {gates, false}, state,
                        width_);
      combine(kAdd, state, candidate, state);
    } else {
      combine(kMul, memory, gates + 2 * width_, memory);
      combine(kMul, candidate, gates, candidate);
      combine(kAdd, memory, candidate, memory);
      if (std::isfinite(cell_.memory_clip))
        ukernels_.unary({UnaryKind::kClamp, -cell_.memory_clip, cell_.memory_clip}, memory, memory, width_);
      ukernels_.unary(cell_.output, memory, state, width_);
      combine(kMul, state, gates + width_, state);
    }
  }

  const Cell& cell_;
  const Weights<>& weights_;
  const Microkernels& ukernels_;
  const Call& call_;
  int64_t batch_;
  int64_t width_;
  int64_t stride_;  // Of one row's gates.
  Gemm early_;
  Gemm late_;
  bool is_usual_;
};

class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(const Node& node, Context context, PackedWeights& shared)
      : cell_(node.as<Recurrent>()->cell),
        context_(std::move(context)),
        weights_(pack_gates(node.inputs[Recurrent::kWeights], cell_, context_, shared)) {}

  bool reads(size_t input) const override { return input != Recurrent::kWeights || !weights_.is_constant(); }

  Task prepare(const Call& call) const override {
    const RecurrentTask task(cell_, weights_, context_, call);
    return {task, task.scratch_size() * kFloatBytes, "product",
            operations_of(call.output(), cell_.gates() * call.output().shape[2])};
  }

 private:
  Cell cell_;
  Context context_;
  Weights<> weights_;
};

}  // namespace

std::unique_ptr<Kernel> create_recurrent(const Node& node, const Context& context, PackedWeights& packed) {
  const Cell& cell = node.as<Recurrent>()->cell;
  const bool is_rare_lstm =
      cell.kind == Cell::Kind::kLstm && (cell.couples_gates || node.inputs.size() > Recurrent::kExtra);
  return is_float32(node.output()) && !is_rare_lstm ? std::make_unique<RecurrentKernel>(node, context, packed)
                                                    : nullptr;
}

}  // namespace redpoll::cpu
