// The types of values, and of a model's inputs and outputs.
#pragma once

#include <redpoll/redpoll.hpp>

#include "onnxruntime/api.hpp"

namespace redpoll::ort {

struct OrtTensorTypeAndShapeInfo {
  ElementType type = ElementType::kUndefined;
  bool has_shape = false;
  std::vector<int64_t> extents;    ///< -1 where one varies.
  std::vector<std::string> names;  ///< One for each extent, and often empty.
};

struct OrtSequenceTypeInfo {
  std::shared_ptr<const OrtTypeInfo> item;
};

struct OrtMapTypeInfo {
  ElementType key;
  std::shared_ptr<const OrtTypeInfo> value;
};

struct OrtOptionalTypeInfo {
  std::shared_ptr<const OrtTypeInfo> content;
};

struct OrtTypeInfo {
  std::variant<std::monostate, OrtTensorTypeAndShapeInfo, OrtSequenceTypeInfo, OrtMapTypeInfo, OrtOptionalTypeInfo>
      kind;
};

OrtTypeInfo type_info_of(const TensorInfo& info);

}  // namespace redpoll::ort
