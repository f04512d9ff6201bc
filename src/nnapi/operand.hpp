#pragma once

#include "nnapi/result.hpp"
#include "ops/composite/encoding.hpp"

namespace redpoll::nnapi {

/// The facts about one OperandCode.
struct OperandKind {
  enum class Scaled { kNever, kAsBias, kSymmetric, kAsymmetric, kPerChannel };

  bool is_tensor() const { return name.starts_with("TENSOR"); }
  bool is_quantized() const { return scaled >= Scaled::kSymmetric; }

  std::string_view name;
  char letter;  ///< In signatures.
  DType dtype;
  Scaled scaled = Scaled::kNever;
};

struct OperandType {
  /// Throws ModelError if the API does not allow such a type.
  explicit OperandType(const ANeuralNetworksOperandType& given);

  bool has_rank() const { return !kind->is_tensor() || !extents.empty(); }
  bool is_complete() const { return has_rank() && std::ranges::count(extents, 0) == 0; }

  /// Of a complete type.
  size_t bytes() const;

  /// Whether all but the extents is the same.
  bool has_elements_of(const OperandType& other) const;

  /// Fills in what is unknown. Throws ModelError if what is known disagrees.
  void refine(const std::vector<int64_t>& more);

  void set_channel_scales(const ANeuralNetworksSymmPerChannelQuantParams& params);

  const OperandKind* kind;
  std::vector<int64_t> extents;  ///< As the API has them: 0 is unknown, and a tensor with none has an unknown rank.
  float scale;
  Encoding encoding;
};

/// Such as "TENSOR_FLOAT32[1, 0]".
std::string describe(const OperandType& type);

/// Throws ModelError for more axes than a tensor can have.
std::vector<int64_t> extents_of(const uint32_t* dimensions, uint32_t rank);

/// A copy of the caller's elements, which is aligned and in which a bool is 0 or 1.
Tensor import_elements(const OperandType& type, const void* elements, const MemoryBudget& memory);

}  // namespace redpoll::nnapi
