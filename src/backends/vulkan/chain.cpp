#include "backends/vulkan/chain.hpp"

#include "backends/vulkan/layouts.hpp"

namespace redpoll::vulkan {
namespace {

int access_of(const StridedView& view) {
  bool is_like_result = view.offset == 0;
  bool is_by_column = is_like_result;
  Dim dense = 1;
  for (size_t axis = view.shape.size(); axis-- > 0; dense = dense * view.shape[axis]) {
    if (view.shape[axis] == 1) continue;
    is_like_result = is_like_result && view.strides[axis] == dense;
    is_by_column = is_by_column && view.strides[axis] == (axis + 1 == view.shape.size() ? 1 : 0);
  }
  if (is_like_result) return glsl::kLikeResult;
  return is_by_column ? glsl::kByColumn : glsl::kByNest;
}

}  // namespace

bool Chain::needs_shape(const Traced& argument) {
  return argument.source != nullptr && access_of(argument.view) == glsl::kByNest;
}

bool Chain::append(const Function& function, std::span<const Traced> arguments, Values& inputs) {
  Instruction instruction{function.code, {function.alpha, function.beta}};
  int immediates = arguments.size() > 1 ? 0 : 2;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Value* source = arguments[i].source;
    int number = 0;
    if (const auto scalar = source != nullptr && immediates < 2 ? known_scalar(source) : std::nullopt) {
      instruction.numbers.at(immediates) = static_cast<float>(*scalar);
      number = glsl::kFirstImmediate + immediates++;
    } else {
      number = register_for(arguments[i], inputs);
    }
    instruction.word |= number << (8 + 4 * i);
  }
  instructions_.push_back(instruction);
  return std::ssize(instructions_) <= glsl::kChainInstructions && std::ssize(operands_) <= glsl::kChainOperands;
}

int Chain::register_for(const Traced& argument, Values& inputs) {
  if (argument.source == nullptr)
    return instructions_.empty() ? glsl::kOwnValue : glsl::kFirstComputed + static_cast<int>(instructions_.size()) - 1;
  const auto known = std::ranges::find_if(operands_, [&](const Operand& operand) {
    return inputs[operand.input] == argument.source && operand.view == argument.view;
  });
  const int number = glsl::kFirstOperand + static_cast<int>(known - operands_.begin());
  if (known == operands_.end()) {
    operands_.push_back({inputs.size(), access_of(argument.view), argument.view});
    inputs.push_back(argument.source);
  }
  return number;
}

void Chain::specialize(std::span<int> constants) const {
  constants[glsl::kLengthId] = static_cast<int>(instructions_.size());
  for (size_t i = 0; i < operands_.size(); ++i) constants[glsl::kAccessId] |= operands_[i].access << (2 * i);
  for (size_t i = 0; i < instructions_.size(); ++i) constants[glsl::kFirstInstructionId + i] = instructions_[i].word;
}

glsl::Common Chain::parameters(const Call& call) const {
  const Extents& shape = call.output().shape;
  std::vector<Layout> layouts;
  for (const Operand& operand : operands_) {
    layouts.push_back({Extents::filled(shape.size(), 0)});
    if (operand.access != glsl::kByNest) continue;
    const StridedOperand read(call.input(operand.input), operand.view, shape.size(), call.dims);
    layouts.back() = {read.strides, read.offset};
  }
  glsl::Common common{.operands = nest_of(shape, layouts), .columns = shape.empty() ? 1 : to_int(shape.back())};
  for (int i = 0; i < 2 * std::ssize(instructions_); ++i)
    common.immediates[i / 4][i % 4] = instructions_[i / 2].numbers.at(i % 2);
  return common;
}

}  // namespace redpoll::vulkan
