// The operators that the CPU backend's rewrites bring in. They compute in float32, and have kernels but no plain
// evaluation.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "backends/cpu/kernels/kernels.hpp"
#include "ops/conv.hpp"
#include "ops/movement.hpp"

namespace redpoll::cpu {

/// What is done to the results of a product while they are hot, in this order. The inputs that it names follow the
/// product's two operands.
struct Epilogue {
  const float* bias(const Call& call) const { return has_bias ? call.input(2).as<float>() : nullptr; }
  const float* residual(const Call& call) const { return has_residual ? call.inputs.back()->as<float>() : nullptr; }

  /// A clamp is done in registers, and any other activation in a second pass over the block.
  Bounds bounds() const { return is_clamp() ? Bounds{activation->alpha, activation->beta} : Bounds{}; }
  const UnaryFunction* second_pass() const { return activation && !is_clamp() ? &*activation : nullptr; }
  bool is_clamp() const { return activation && activation->kind == UnaryKind::kClamp; }

  bool has_bias = false;
  bool has_residual = false;
  std::optional<UnaryFunction> activation;
};

struct FusedConv final : Op {
  FusedConv(Conv base, Epilogue after) : conv(std::move(base)), epilogue(after) {}
  std::string_view name() const override { return "FusedConv"; }

  Conv conv;
  Epilogue epilogue;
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

/// Elementwise operators in one pass over memory. Inputs become float32 on the way in, and the result takes the
/// output's type on the way out.
struct Chain final : Op {
  static constexpr size_t kMaxInputs = LoopNest::kMaxOperands;
  static constexpr size_t kMaxInstructions = 12;

  /// Operands are numbered: first the inputs, then the result of each instruction. The last result is the output.
  struct Instruction {
    std::variant<UnaryFunction, BinaryKind, TernaryKind> function;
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
