#include "nnapi/operation.hpp"

#include "ops/core/movement.hpp"

namespace redpoll::nnapi {

Value* Operation::real(size_t index) const {
  return (*this)[index] != nullptr ? decode(b_, (*this)[index], encoding(index)) : nullptr;
}

int64_t Operation::integer(size_t index, int64_t otherwise) const {
  return (*this)[index] != nullptr ? TensorRef(demand_constant((*this)[index])).get<int64_t>(0) : otherwise;
}

Activation Operation::activation(size_t index) const {
  const int64_t code = integer(index);
  validate(code >= ANEURALNETWORKS_FUSED_NONE && code <= ANEURALNETWORKS_FUSED_RELU6, "there is no FuseCode {}", code);
  return static_cast<Activation>(code);
}

Value* Operation::channels_last(Value* image, size_t flag_index) const {
  return flag(flag_index) ? to_channels_last(b_, image) : image;
}

Value* Operation::in_layout(Value* image, size_t flag_index) const {
  return flag(flag_index) ? to_channels_first(b_, image) : image;
}

}  // namespace redpoll::nnapi
