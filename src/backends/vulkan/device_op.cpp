#include "backends/vulkan/device_op.hpp"

namespace redpoll::vulkan {

std::vector<Binding> DeviceOp::bindings(const Pass& pass) const {
  std::vector<Binding> all = pass.operands;
  if (!has_chain(pass)) return all;
  all.resize(glsl::kFirstChainBinding - glsl::kFirstOwnBinding);
  for (const Chain::Operand& operand : chain->operands()) all.push_back({Binding::Kind::kInput, operand.input});
  return all;
}

Binding::Kind DeviceOp::role_of(size_t input) const {
  for (const Pass& pass : passes) {
    for (const Binding& binding : bindings(pass)) {
      if (binding.is_input() && binding.input == input) return binding.kind;
    }
  }
  return Binding::Kind::kNothing;
}

}  // namespace redpoll::vulkan
