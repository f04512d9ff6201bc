// The elementwise program that a shader runs on each value before it stores that. shaders/chain.glsl is its machine.
#pragma once

#include "backends/vulkan/shader_types.hpp"
#include "passes/views.hpp"

namespace redpoll::vulkan {

class Chain {
 public:
  struct Function {
    int code;
    float alpha = 0;  ///< These two are for a function of one argument.
    float beta = 0;
  };

  struct Operand {
    size_t input;
    int access;
    StridedView view;
  };

  /// As an argument: the chain's value so far.
  static Traced so_far() { return {}; }

  /// The arguments have the shape of the result, and those that must be read are added to the node's `inputs`.
  /// Returns false if there is no room, and both are then unusable.
  bool append(const Function& function, std::span<const Traced> arguments, Values& inputs);

  const std::vector<Operand>& operands() const { return operands_; }
  /// Whether it depends on more of the result's shape than the last extent.
  static bool needs_shape(const Traced& argument);

  /// Sets its specialization constants among those of a shader.
  void specialize(std::span<int> constants) const;
  glsl::Common parameters(const Call& call) const;

 private:
  struct Instruction {
    int word;
    std::array<float, 2> numbers;
  };

  int register_for(const Traced& argument, Values& inputs);

  std::vector<Operand> operands_;
  std::vector<Instruction> instructions_;
};

}  // namespace redpoll::vulkan
