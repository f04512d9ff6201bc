#pragma once

#include "backends/cpu/microkernels/microkernels.hpp"
#include "base/memory.hpp"
#include "base/thread_pool.hpp"
#include "runtime/backend.hpp"

namespace redpoll::cpu {

inline constexpr int64_t kFloatBytes = sizeof(float);

/// What every CPU kernel of a model works with.
struct Context {
  /// Uninitialised. Throws LimitError.
  template <class T>
  std::shared_ptr<T> allocate(int64_t count) const {
    return std::static_pointer_cast<T>(memory.allocate(checked_mul(count, sizeof(T))));
  }

  const Microkernels& ukernels;
  Threads threads;
  MemoryBudget memory;
  bool uses_bfloats = false;    ///< Products of floats may round their operands to bfloat16.
  bool pairs_products = false;  ///< They may use Microkernels::gemm_paired.
};

/// A kernel that keeps nothing but its operator, and is all in the function that prepares it.
template <class OpType>
class SimpleKernel : public Kernel {
 public:
  using Prepare = Task (*)(const OpType& op, const Context& context, const Call& call);

  SimpleKernel(const Node& node, Context context, Prepare function)
      : op_(std::static_pointer_cast<const OpType>(node.op)), context_(std::move(context)), prepare_(function) {}

  Task prepare(const Call& call) const override { return prepare_(*op_, context_, call); }

 private:
  std::shared_ptr<const OpType> op_;
  Context context_;
  Prepare prepare_;
};

template <class OpType>
std::unique_ptr<Kernel> simple_kernel(const Node& node, const Context& context,
                                      Task (*prepare)(const OpType&, const Context&, const Call&)) {
  return std::make_unique<SimpleKernel<OpType>>(node, context, prepare);
}

/// Scratch memory for `count` floats, rounded up so that what follows it stays aligned.
inline int64_t scratch_floats(int64_t count) { return round_up(count, kAlignment / kFloatBytes); }

/// The same of words.
inline int64_t scratch_words(int64_t count) { return round_up(count, kAlignment / kWordBytes); }

/// The arithmetic of a product whose every result is a sum of `depth` terms.
inline double operations_of(const TensorRef& result, int64_t depth) {
  return 2 * static_cast<double>(result.count()) * static_cast<double>(depth);
}

inline float* as_floats(std::byte* scratch) { return reinterpret_cast<float*>(scratch); }

inline Word* as_words(std::byte* scratch) { return reinterpret_cast<Word*>(scratch); }
inline Word* as_words(float* floats) { return reinterpret_cast<Word*>(floats); }
inline const Word* as_words(const float* floats) { return reinterpret_cast<const Word*>(floats); }

inline bool is_float32(const Value* value) {
  return value->type.is_ranked_tensor() && value->dtype() == DType::kFloat32;
}

}  // namespace redpoll::cpu
