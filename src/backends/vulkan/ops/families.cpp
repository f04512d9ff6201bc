#include "backends/vulkan/ops/families.hpp"

#include "ops/core/cached_attention.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/resize.hpp"
#include "ops/core/rotary.hpp"

namespace redpoll::vulkan {

const Family* family_of(const Node& node) {
  static const std::pair<const std::type_info&, const Family&> kFamilies[]{
      {typeid(Unary), kElementwise},
      {typeid(Binary), kElementwise},
      {typeid(Select), kElementwise},
      {typeid(Cast), kElementwise},
      {typeid(Transpose), kMovement},
      {typeid(Slice), kMovement},
      {typeid(Broadcast), kMovement},
      {typeid(Concat), kMovement},
      {typeid(Pad), kMovement},
      {typeid(MatMul), kMatMul},
      {typeid(Conv), kConv},
      {typeid(Pool), kPool},
      {typeid(Reduce), kReduce},
      {typeid(Softmax), kSoftmax},
      {typeid(Norm), kNorm},
      {typeid(GroupNorm), kNorm},
      {typeid(Gather), kGather},
      {typeid(Resize), kResize},
      {typeid(Rotary), kRotary},
      {typeid(Attention), kAttention},
      {typeid(CachedAttention), kAttention},
      {typeid(FakeQuantize), kFakeQuantize},
  };
  const Op& op = *node.op;
  for (const auto& [type, family] : kFamilies) {
    if (type == typeid(op)) return &family;
  }
  return nullptr;
}

bool has_device_type(const Value* value) {
  const DType dtype = value->dtype();
  return value->type.is_ranked_tensor() &&
         (dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBool);
}

bool may_fit(const Value* value, const DeviceTraits& traits) {
  const Node* weights = compressed_weights(value);
  if (weights != nullptr) value = weights->inputs[Decompress::kCodes];
  auto bytes = static_cast<double>(weights != nullptr ? size_of(value->dtype()) : sizeof(float));
  for (const Dim& extent : value->shape()) bytes *= static_cast<double>(std::max<int64_t>(extent.lower(), 0));
  return bytes <= static_cast<double>(traits.max_binding_bytes - padded_bytes(1));
}

// Reading through a slice of the host's would upload all that it is cut from.
Traced Lowering::trace(Value* value, FunctionRef<bool(const StridedView&)> suits) const {
  const auto passes = [&](const Value* moved) {
    const Node& node = *moved->producer;
    const Value* source = node.inputs[0];
    return may_fit(source, traits) && (node.fallback.empty() || node.as<Slice>() == nullptr || source->constant);
  };
  return trace_view(value, passes, suits);
}

void append_along(DeviceOp& op, Values& inputs, int function, Value* dense, const Shape& shape, int first_axis) {
  StridedView view{shape, Shape(shape.size(), 0), 0};
  for (size_t axis = first_axis; axis < shape.size(); ++axis)
    view.strides[axis] = product(std::span(shape).subspan(axis + 1));
  op.chain.value().append({function}, std::array{Chain::so_far(), Traced{dense, view}}, inputs);
}

Value* add_device_op(Builder& b, DeviceOp op, Values inputs, Type type) {
  return b.add_unfolded(std::make_shared<DeviceOp>(std::move(op)), std::move(inputs), {std::move(type)}).output();
}

}  // namespace redpoll::vulkan
