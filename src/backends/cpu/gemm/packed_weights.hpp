#pragma once

#include <functional>

#include "backends/cpu/context.hpp"

namespace redpoll::cpu {

/// An operand in the form that a kernel wants. A constant is packed once, at load, and shared by the nodes that use
/// it in the same way. Any other operand is packed into scratch memory on each run.
class Weights {
 public:
  using Pack = std::function<void(const float* source, float* packed)>;

  /// `form` tells this packing from others of the same value.
  Weights(const Value* value, int64_t form, int64_t floats, Pack pack, const Context& context, PackedWeights& shared)
      : floats_(floats), pack_(std::move(pack)) {
    if (!value->constant) return;
    std::shared_ptr<const void>& entry = shared[{value, form}];
    if (!entry) {
      const std::shared_ptr<float> block = context.allocate_floats(floats);
      pack_(static_cast<const float*>(value->constant->data()), block.get());
      entry = block;
    }
    packed_ = entry;
  }

  bool is_constant() const { return packed_ != nullptr; }
  int64_t scratch_size() const { return is_constant() ? 0 : scratch_floats(floats_); }

  const float* get(const TensorRef& operand, float* scratch) const {
    if (is_constant()) return static_cast<const float*>(packed_.get());
    pack_(operand.as<float>(), scratch);
    return scratch;
  }

 private:
  int64_t floats_;
  Pack pack_;
  std::shared_ptr<const void> packed_;
};

/// Forms for Weights. A convolution's is its number of groups.
inline constexpr int64_t kMatrixForm = 0;
inline constexpr int64_t kDepthwiseForm = -1;
inline constexpr int64_t kWinogradForm = -10;  ///< Less the size of a tile.
inline constexpr int64_t kRecurrentForm = -2;
inline constexpr int64_t kSplitRecurrentForm = -3;
inline constexpr int64_t kBFloatForm = -4;  ///< Less 1 for a matrix that is transposed.

}  // namespace redpoll::cpu
