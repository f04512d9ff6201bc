#pragma once

#include "backends/cpu/fusion/fused_ops.hpp"

namespace redpoll::cpu {

/// The zero point of a QuantizedGemm's left operand.
inline int input_zero(const Call& call) { return static_cast<int>(call.input(QuantizedGemm::kXZero).get<int64_t>(0)); }

/// The zero point that bytes of type `stored` have once their signs are flipped to make them `wanted`.
inline int zero_as(DType wanted, DType stored, int zero) {
  return zero + (stored == wanted ? 0 : (wanted == DType::kUInt8 ? 128 : -128));
}

/// The epilogue of a QuantizedGemm during one run. Any of its operands may differ from run to run, so each run writes
/// them out by column.
class Requantizer {
 public:
  static int64_t scratch_size(const Extents& result) { return 3 * words_by_column(result); }

  Requantizer(const Epilogue& epilogue, const Call& call, const TensorRef& out, Word* scratch);

  /// For sums that were made without taking `zero` from the inputs.
  void subtract(std::int32_t zero, const std::int32_t* column_sums);

  /// For the results from this element of the output on, which lies in this column.
  Requantization at(int64_t offset, int64_t column) const;

  /// For results from this column on that go to `c` instead. No operand may have the output's shape.
  Requantization into(void* c, int64_t column) const;

  /// What is left to the caller, for a result of floats.
  const LaterSteps& later() const { return later_; }

 private:
  // A panel of a later group starts anywhere, so a whole vector beyond the last column can be read.
  static int64_t words_by_column(const Extents& result) { return scratch_words(result.back() + kAlignment); }

  Requantization whole_;
  std::int32_t* bias_;
  int64_t element_size_;
  LaterSteps later_;
};

}  // namespace redpoll::cpu
