// The operators that the CPU backend's rewrites bring in. They have kernels but no plain evaluation.
#pragma once

#include <algorithm>
#include <optional>
#include <variant>
#include <vector>

#include "backends/cpu/microkernels/microkernels.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/pool.hpp"

namespace redpoll::cpu {

/// Clamping to `first` and then to `second`.
inline Bounds within(Bounds first, Bounds second) {
  return {std::clamp(first.low, second.low, second.high), std::clamp(first.high, second.low, second.high)};
}

/// What is done to the results of a product while they are hot, in this order. The inputs that it names follow the
/// product's two operands.
struct Epilogue {
  const float* bias(const Call& call) const { return has_bias ? call.input(2).as<float>() : nullptr; }
  const float* residual(const Call& call) const { return has_residual ? call.inputs.back()->as<float>() : nullptr; }

  /// A clamp is done in registers, and any other activation in a second pass over the block.
  Bounds bounds() const { return is_clamp() ? Bounds{activation->alpha, activation->beta} : Bounds{}; }
  const UnaryFunction* second_pass() const { return activation && !is_clamp() ? &*activation : nullptr; }
  const float* slope_by_column() const { return slopes ? slopes->values<float>().data() : nullptr; }
  bool is_activated() const { return activation || slopes; }
  bool is_clamp() const { return activation && activation->kind == UnaryKind::kClamp; }

  /// How many inputs it has, with the weights.
  size_t inputs() const { return 1 + (has_bias ? 1 : 0) + (has_residual ? 1 : 0); }

  bool has_bias = false;
  bool has_residual = false;
  std::optional<UnaryFunction> activation;
  std::optional<Tensor> slopes;  ///< For a dense convolution, in place of that: a leaky rectifier's, by column.
};

struct FusedConv final : Op {
  FusedConv(Conv base, Epilogue after) : conv(std::move(base)), epilogue(std::move(after)) {}
  std::string_view name() const override { return "FusedConv"; }

  Conv conv;
  Epilogue epilogue;
  int64_t first_channel = 0;  ///< Where in the output's channels its filters go. See JoinedConvs.
};

/// A pointwise convolution of an image times a factor for each channel, as squeeze-and-excite has it. The factors go
/// into the weights, which are fewer than the image's elements. Inputs: the convolution's, and then the factors.
struct GatedConv final : Op {
  explicit GatedConv(FusedConv ungated) : conv(std::move(ungated)) {}
  std::string_view name() const override { return "GatedConv"; }

  FusedConv conv;
};

/// A concatenation of channels, into which dense convolutions write. Inputs: each part's in turn.
struct JoinedConvs final : Op {
  struct Part {
    std::shared_ptr<const FusedConv> conv;  ///< Null for a tensor that is copied.
    int64_t first_channel;
    size_t inputs;
  };

  std::string_view name() const override { return "JoinedConvs"; }

  std::vector<Part> parts;
};

/// transpose(transpose(x, left) times transpose(y, right), result), with the transposes done by strides.
/// `left` and `result` leave the last axis in place.
struct FusedMatMul final : Op {
  std::string_view name() const override { return "FusedMatMul"; }

  Permutation left;
  Permutation right;
  Permutation result;
  Epilogue epilogue;
};

/// A depthwise convolution or a max pooling with the dense convolution before it, the pointwise one after it, or both,
/// run on bands of rows so that what passes between them stays in the cache. The convolutions are all FusedConv or all
/// QuantizedGemm. Inputs: the image, then each stage's others in turn.
struct Bottleneck final : Op {
  struct Stage {
    explicit operator bool() const { return op != nullptr; }
    template <class T>
    const T* as() const {
      return dynamic_cast<const T*>(op.get());
    }

    /// Its inputs as it would have them by itself, except for the first.
    std::span<Value* const> inputs_within(const Node& node) const {
      return std::span(node.inputs).subspan(first, count);
    }
    Call call_within(const Call& call) const { return {call.inputs.subspan(first, count), call.outputs, call.dims}; }

    std::shared_ptr<const Op> op;  ///< Null if there is no such stage.
    size_t first = 0;
    size_t count = 0;
  };

  std::string_view name() const override { return "Bottleneck"; }

  Stage expand;
  Stage filter;
  Stage project;
  Shape expanded;  ///< The filter's input and output.
  Shape filtered;
};

/// A convolution or a matrix product of centered integers, and what is done to its sums: see Requantization.
struct QuantizedGemm final : Op {
  enum Input : size_t { kX, kXZero, kWeights, kWeightZero, kBias, kMultiplier, kShift, kResidual };
  std::string_view name() const override { return "IntegerProduct"; }

  std::optional<Conv> conv;
  std::optional<UnaryFunction> activation;  ///< With an integer result, only a clamp.
  Bounds limits;                            ///< Those of an integer result's type, less its zero point.
  std::int32_t zero = 0;
  std::optional<Addition> addition;  ///< With it, the last input is the other operand, and is no residual.
};

/// Elementwise operators in one pass over memory. Inputs become float32 on the way in, and the result takes the
/// output's type on the way out.
struct Chain final : Op {
  static constexpr size_t kMaxInputs = LoopNest::kMaxOperands;
  static constexpr size_t kMaxInstructions = 12;

  /// Operands are numbered: first the inputs, then the result of each instruction. The last result is the output.
  struct Instruction {
    std::variant<UnaryFunction, BinaryKind, TernaryKind, DType> function;  ///< A 16-bit DType rounds to that type.
    std::array<size_t, 3> operands;  ///< Those that the function does not take repeat the last that it does.
  };

  std::string_view name() const override { return "Chain"; }

  std::vector<Instruction> instructions;
};

/// Adds a node of one of these operators, whose result has the type of `like`.
inline Value* add_fused(Builder& b, std::shared_ptr<const Op> op, Values inputs, const Value* like) {
  return b.add_unfolded(std::move(op), std::move(inputs), {like->type}).output();
}

}  // namespace redpoll::cpu
