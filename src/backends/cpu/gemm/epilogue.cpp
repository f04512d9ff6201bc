#include "backends/cpu/gemm/epilogue.hpp"

namespace redpoll::cpu {
namespace {

using StepKind = EpilogueStep::Kind;

// Results pass through all the later steps this many at a time, so that they stay in the first-level cache.
constexpr int64_t kFloatsAtATime = 2048;
// A single step needs only to be stoppable.
constexpr int64_t kMaxFloatsAtATime = 1 << 18;

BinaryKind function_of(StepKind kind) {
  if (kind == StepKind::kPRelu) return BinaryKind::kPRelu;
  return kind == StepKind::kBias || kind == StepKind::kResidual ? BinaryKind::kAdd : BinaryKind::kMul;
}

void apply(const Microkernels& ukernels, const LaterSteps& later, const EpilogueStep& step, const ResultBlock& block) {
  const bool is_unary = step.kind == StepKind::kClamp || step.kind == StepKind::kActivation;
  const TensorRef& operand = *later.inputs[step.operand];
  const bool is_scalar = !is_unary && !step.has_whole_operand() && operand.rank() == 0;
  const bool is_one_run = block.n == block.stride && (is_unary || is_scalar || step.has_whole_operand());
  const int64_t count = is_one_run ? block.m * block.n : block.n;
  for (int64_t row = 0; row < (is_one_run ? 1 : block.m); ++row) {
    float* const c = block.c + row * block.stride;
    if (is_unary) {
      ukernels.unary(step.function, c, c, count);
      continue;
    }
    const int64_t at = step.has_whole_operand() ? later.first + block.offset + row * block.stride : block.column;
    ukernels.binary(function_of(step.kind), {c, false}, {operand.as<float>() + (is_scalar ? 0 : at), is_scalar}, c,
                    count);
  }
}

}  // namespace

std::span<const EpilogueStep> Epilogue::in_tile(Stages stages) const {
  size_t done = 0;
  for (const StepKind stage : stages) done += done < steps.size() && steps[done].kind == stage ? 1 : 0;
  return std::span(steps).first(done);
}

void LaterSteps::operator()(const Microkernels& ukernels, const ResultBlock& block) const {
  const int64_t floats = steps.size() > 1 ? kFloatsAtATime : kMaxFloatsAtATime;
  const int64_t rows = block.m * block.n <= floats ? block.m : std::max<int64_t>(floats / block.n, 1);
  WorkBatch work;
  for (int64_t row = 0; row < block.m; row += rows) {
    for (int64_t column = 0; column < block.n; column += kMaxFloatsAtATime) {
      const int64_t skipped = row * block.stride + column;
      const ResultBlock part{block.c + skipped,
                             block.stride,
                             std::min(rows, block.m - row),
                             std::min(kMaxFloatsAtATime, block.n - column),
                             block.offset + skipped,
                             block.column + column};
      for (const EpilogueStep& step : steps) apply(ukernels, *this, step, part);
      work.count(part.m * part.n);
    }
  }
}

FloatEpilogue FloatEpilogue::bind(const Epilogue& epilogue, const Call& call, int64_t first, Epilogue::Stages stages) {
  const std::span<const EpilogueStep> own = epilogue.in_tile(stages);
  FloatEpilogue bound{.later = {std::span(epilogue.steps).subspan(own.size()), call.inputs, first}};
  for (const EpilogueStep& step : own) {
    const auto* operand = call.input(step.operand).as<const float>();
    if (step.kind == StepKind::kBias) bound.bias = operand;
    if (step.kind == StepKind::kResidual) bound.residual = operand + first;
    if (step.kind == StepKind::kPRelu) bound.slopes = operand;
    if (step.kind == StepKind::kClamp) bound.bounds = {step.function.alpha, step.function.beta};
  }
  return bound;
}

}  // namespace redpoll::cpu
