#pragma once

#include <functional>

#include "backends/cpu/context.hpp"

namespace redpoll::cpu {

/// An operand of floats as the Ts that a kernel wants. A constant is packed once, at load, and shared by the nodes that
/// use it in the same way. Any other operand is packed into scratch memory on each run.
template <class T = float>
class Weights {
 public:
  using Pack = std::function<void(const float* source, T* packed)>;

  /// `form` tells this packing from others of the same value.
  Weights(const Value* value, const std::string& form, int64_t count, Pack pack, const Context& context,
          PackedWeights& shared)
      : count_(count), pack_(std::move(pack)) {
    if (!value->constant) return;
    std::shared_ptr<const void>& entry = shared[{{value}, form}];
    if (!entry) {
      const std::shared_ptr<T> block = context.allocate<T>(count);
      pack_(static_cast<const float*>(value->constant->data()), block.get());
      entry = block;
    }
    packed_ = std::static_pointer_cast<const T>(entry);
  }

  bool is_constant() const { return packed_ != nullptr; }
  int64_t scratch_size() const { return is_constant() ? 0 : scratch_floats(count_); }

  /// Of a constant.
  const T* get() const { return packed_.get(); }

  const T* get(const TensorRef& operand, T* scratch) const {
    if (is_constant()) return get();
    pack_(operand.as<float>(), scratch);
    return scratch;
  }

 private:
  int64_t count_;
  Pack pack_;
  std::shared_ptr<const T> packed_;
};

}  // namespace redpoll::cpu
