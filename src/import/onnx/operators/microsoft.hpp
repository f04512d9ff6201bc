// What the files of com.microsoft's operators share.
#pragma once

#include <initializer_list>

#include "import/onnx/operation.hpp"
#include "ops/core/elementwise.hpp"

namespace redpoll::onnx {

inline Value* plus_optional(Builder& b, Value* x, Value* y) { return y != nullptr ? add(b, x, y) : x; }

/// What the standard operator of this name makes of the node's inputs and attributes.
inline Values lower_as(std::string_view standard, Builder& b, const Operation& n) {
  return operator_table().at(standard)->lower(b, n);
}

/// For integer attributes that are understood only at their default, which is 0.
inline void refuse_flags(const Operation& n, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (n.flag(name)) fail<UnsupportedError>("{} of {}", name, n.integer(name));
  }
}

/// ONNX Runtime adds inputs to its operators without giving them a new version.
inline void refuse_inputs_from(const Operation& n, size_t first) {
  constexpr size_t kMaxLaterInputs = 16;
  for (size_t i = first; i < first + kMaxLaterInputs; ++i) {
    if (n.optional(i) != nullptr) fail<UnsupportedError>("input {}", i);
  }
}

}  // namespace redpoll::onnx
