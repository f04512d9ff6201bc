#pragma once

#include <redpoll/tensor.hpp>

#include <memory>
#include <optional>
#include <string>

#include "ir/dim.hpp"

namespace redpoll {

/// What is known of a value before a run.
struct Type {
  enum class Kind { kUnknown, kTensor, kSequence };

  static Type tensor(DType dtype, std::optional<Shape> shape) {
    return {.kind = Kind::kTensor, .dtype = dtype, .shape = std::move(shape)};
  }
  static Type sequence(DType dtype) { return {.kind = Kind::kSequence, .dtype = dtype}; }

  /// A tensor that is always present and has a known rank: what most operators need.
  bool is_ranked_tensor() const { return kind == Kind::kTensor && !optional && shape; }

  /// Whether operators can be built on it now, rather than once a run has shown more.
  bool is_settled() const { return kind != Kind::kUnknown && (kind == Kind::kSequence || optional || shape); }

  Kind kind = Kind::kUnknown;
  bool optional = false;
  DType dtype = DType::kFloat32;  ///< Of the tensor, or of each tensor in the sequence.
  std::optional<Shape> shape;     ///< Absent while the rank is unknown, and for sequences.
  std::shared_ptr<const Quantization> quantization;
};

/// Such as "float32[batch, 3]".
std::string to_string(const Type& type);

}  // namespace redpoll
