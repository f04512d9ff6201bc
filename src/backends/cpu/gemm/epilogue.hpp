// What is done to a GEMM's sums while they are hot: a list of steps, for floats and integers alike.
//
// A microkernel has a fixed sequence of stages, any of which it can skip. It does as many of the first steps as fit
// those, in registers. The rest then pass over each block of results while that is in the cache.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/context.hpp"

namespace redpoll::cpu {

struct EpilogueStep {
  enum class Kind {
    kBias,          ///< Adds the operand, which has an element for each column, or one for all.
    kScale,         ///< Multiplies by such an operand.
    kPRelu,         ///< Multiplies negative results by such an operand.
    kResidual,      ///< Adds the operand, which has the result's shape.
    kMultiply,      ///< Multiplies by such an operand.
    kClamp,         ///< To `function`'s bounds.
    kActivation,    ///< Any other `function`.
    kToFloat,       ///< From int32 sums.
    kRequantize,    ///< Rounds, clamps to `limits`, and adds `zero_point`.
    kAddQuantized,  ///< Adds an operand of bytes as `addition` says, and rounds again for a new `zero_point`.
  };

  bool has_whole_operand() const {
    return kind == Kind::kResidual || kind == Kind::kMultiply || kind == Kind::kAddQuantized;
  }

  Kind kind;
  size_t operand = 0;  ///< Which input of the node.
  UnaryFunction function{};
  std::int32_t zero_point = 0;
  Bounds limits;
  Addition addition{};
};

namespace stages {
using enum EpilogueStep::Kind;
inline constexpr std::array kFloatTile{kBias, kResidual, kPRelu, kClamp};
inline constexpr std::array kThin{kBias};
inline constexpr std::array kDepthwise{kBias, kClamp};
inline constexpr std::array kIntegerTile{kBias, kToFloat, kScale, kBias, kResidual, kClamp, kRequantize, kAddQuantized};
inline constexpr std::array kDepthwiseToBytes{kBias, kToFloat, kScale, kClamp, kRequantize};
}  // namespace stages

struct Epilogue {
  using Stages = std::span<const EpilogueStep::Kind>;

  /// The first steps, as far as a microkernel with these stages can do them, and then the others.
  std::span<const EpilogueStep> in_tile(Stages stages) const;
  std::span<const EpilogueStep> after_tile(Stages stages) const {
    return std::span(steps).subspan(in_tile(stages).size());
  }
  bool fits(Stages stages) const { return after_tile(stages).empty(); }

  /// Whether any operand has the result's shape, and so must be laid out as the result is.
  bool has_whole_operand() const { return std::ranges::any_of(steps, &EpilogueStep::has_whole_operand); }

  /// Of a result that is requantized.
  std::int32_t zero_point() const { return steps.empty() ? 0 : steps.back().zero_point; }

  std::vector<EpilogueStep> steps;
};

/// Clamping to `first` and then to `second`.
inline Bounds within(Bounds first, Bounds second) {
  return {std::clamp(first.low, second.low, second.high), std::clamp(first.high, second.low, second.high)};
}

/// Some rows of a result of floats.
struct ResultBlock {
  float* c;
  int64_t stride;
  int64_t m;
  int64_t n;
  int64_t offset;  ///< Of its first element, in an operand of the result's shape.
  int64_t column;
};

/// The steps that follow the microkernel, during one run.
struct LaterSteps {
  explicit operator bool() const { return !steps.empty(); }
  void operator()(const Microkernels& ukernels, const ResultBlock& block) const;

  std::span<const EpilogueStep> steps;
  std::span<const TensorRef* const> inputs;
  int64_t first = 0;  ///< Offsets count from this element of the result.
};

/// An epilogue of floats during one run. Any of the pointers may be null.
struct FloatEpilogue {
  /// For results from element `first` on.
  static FloatEpilogue bind(const Epilogue& epilogue, const Call& call, int64_t first = 0,
                            Epilogue::Stages stages = stages::kFloatTile);

  /// For one panel's results, which lie at `c`. With K in blocks, the first adds the bias and the last does the rest.
  TileEpilogue tile(float* c, int64_t stride, int64_t offset, int64_t column, bool is_first = true,
                    bool is_last = true) const {
    return {c,
            stride,
            !is_first,
            is_first && bias != nullptr ? bias + column : nullptr,
            is_last && residual != nullptr ? residual + offset : nullptr,
            is_last ? bounds : Bounds{},
            is_last && slopes != nullptr ? slopes + column : nullptr};
  }

  /// A copy of the bias, or zeros, with zeros after it up to `padded`.
  const float* padded_bias(int64_t columns, int64_t padded, float* scratch) const {
    std::fill_n(scratch, padded, 0.0F);
    if (bias != nullptr) std::copy_n(bias, columns, scratch);
    return scratch;
  }

  const float* bias = nullptr;
  const float* residual = nullptr;
  const float* slopes = nullptr;
  Bounds bounds;
  LaterSteps later;
};

}  // namespace redpoll::cpu
