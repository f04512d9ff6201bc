#pragma once

#include <redpoll/tensor.hpp>

#include <memory>
#include <optional>
#include <string>

#include "ir/dim.hpp"

namespace redpoll {

/// What is known of a value before a run.
struct Type {
  enum class Kind { kUnknown, kTensor, kSequence, kMap, kMapSequence };

  static Type tensor(DType dtype, std::optional<Shape> shape) {
    return {.kind = Kind::kTensor, .dtype = dtype, .shape = std::move(shape)};
  }
  static Type sequence(DType dtype) { return {.kind = Kind::kSequence, .dtype = dtype}; }
  static Type map(DType keys, DType values, bool is_sequence) {
    return {.kind = is_sequence ? Kind::kMapSequence : Kind::kMap, .dtype = values, .key_dtype = keys};
  }

  bool holds_maps() const { return kind == Kind::kMap || kind == Kind::kMapSequence; }

  /// A tensor that is always present and has a known rank: what most operators need.
  bool is_ranked_tensor() const { return kind == Kind::kTensor && !optional && shape; }

  /// Whether operators can be built on it now, rather than once a run has shown more.
  bool is_settled() const { return kind != Kind::kUnknown && (kind != Kind::kTensor || optional || shape); }

  Kind kind = Kind::kUnknown;
  bool optional = false;
  DType dtype = DType::kFloat32;  ///< Of the tensor, of each tensor in the sequence, or of a map's values.
  std::optional<Shape> shape;     ///< Absent while the rank is unknown, and for sequences and maps.
  std::shared_ptr<const Quantization> quantization;
  DType key_dtype = DType::kInt64;
};

/// Such as "float32[batch, 3]".
std::string to_string(const Type& type);

}  // namespace redpoll
