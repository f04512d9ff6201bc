// The core operators that have shaders, and how each becomes a DeviceOp.
#pragma once

#include "backends/vulkan/device_op.hpp"
#include "backends/vulkan/layouts.hpp"
#include "backends/vulkan/page_pool.hpp"

namespace redpoll::vulkan {

/// What the lowerings of one graph share.
struct Lowering {
  /// Follows a value back through data movement, as far as a view that `suits` and that the GPU can read.
  Traced trace(Value* value, FunctionRef<bool(const StridedView&)> suits) const;

  const DeviceTraits& traits;
  PagePool& pages;
  std::map<std::pair<const Value*, int64_t>, Value*> rounded;  ///< FakeQuantize's results, by operand and group.
};

struct Family {
  /// How much it gains on a GPU, against the copies there and back.
  enum class Gain { kLittle, kSome, kMuch };

  Gain gain;
  /// The same result from nodes that are DeviceOps or data movement.
  Value* (*lower)(Builder& b, const Node& node, Lowering& lowering);
  /// A literal that says why the shaders cannot serve a node, or nothing. Types and sizes have been checked.
  std::string_view (*refuse)(const Node& node) = nullptr;
  /// From this input on, the host reads those that the GPU has no type for.
  size_t first_host_input = SIZE_MAX;
};

/// Null if the operator has no shader.
const Family* family_of(const Node& node);

extern const Family kAttention, kConv, kElementwise, kFakeQuantize, kGather, kMatMul, kMovement, kNorm, kPool, kReduce,
    kResize, kRotary, kSoftmax;

/// A Transpose of an attention's result, as that attention alone. Null for any other node.
Value* lower_transposed_attention(Builder& b, const Node& node, Lowering& lowering);

/// The Decompress node whose constant matrix a value is, or the transpose of. Null if there is none.
const Node* compressed_weights(const Value* value);

/// Bools count as floats.
bool has_device_type(const Value* value);
/// False if it is too large for a shader at every input size.
bool may_fit(const Value* value, const DeviceTraits& traits);

inline Binding input(size_t number) { return {Binding::Kind::kInput, number}; }

/// Adds a scale or a bias to a chain that has room. `dense` has an element for each of `shape` from `first_axis` on.
void append_along(DeviceOp& op, Values& inputs, int function, Value* dense, const Shape& shape, int first_axis);

Value* add_device_op(Builder& b, DeviceOp op, Values inputs, Type type);

}  // namespace redpoll::vulkan
