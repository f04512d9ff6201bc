#pragma once

#include "backends/cpu/context.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"

namespace redpoll::cpu {

/// The zero point of an QuantizedGemm's left operand.
inline int input_zero(const Call& call) { return static_cast<int>(call.input(QuantizedGemm::kXZero).get<int64_t>(0)); }

/// The epilogue of an QuantizedGemm during one run. Any of its operands may differ from run to run, so each run
/// writes them out by column.
class Requantizer {
 public:
  /// In four-byte words.
  static int64_t scratch_size(const Extents& result) { return 3 * scratch_floats(result.back() + kAlignment); }

  Requantizer(const QuantizedGemm& op, const Call& call, const TensorRef& out, float* scratch);

  /// For sums that were made without taking `zero` from the inputs.
  void subtract(std::int32_t zero, const std::int32_t* column_sums);

  /// For the results from this element of the output on, which lies in this column.
  Requantization at(int64_t offset, int64_t column) const;

  /// For results from this column on that go to `c` instead. No operand may have the output's shape.
  Requantization into(void* c, int64_t column) const;

  /// An activation that is left to the caller, or null.
  const UnaryFunction* second_pass() const { return second_pass_; }

 private:
  Requantization whole_;
  std::int32_t* bias_;
  int64_t element_size_;
  const UnaryFunction* second_pass_ = nullptr;
};

}  // namespace redpoll::cpu
