#pragma once

#include <variant>

#include "onnxruntime/dense_tensor.hpp"

namespace redpoll::ort {

struct SequenceValue {
  std::vector<OrtValue> items;  ///< Tensors or maps, all of one type.
  std::optional<DType> dtype;   ///< Of the tensors, even if there are none, or of the maps' values.
  std::optional<DType> key_dtype;
};

/// The keys ascend, and each is there once.
struct MapValue {
  DenseTensor keys;
  DenseTensor values;
};

/// Copies share their elements.
struct OrtValue {
  /// Throws InputError if it is something else.
  const DenseTensor& tensor() const;
  const DenseTensor* as_tensor() const { return std::get_if<DenseTensor>(&content); }

  std::variant<std::monostate, DenseTensor, SequenceValue, MapValue> content;
};

Data to_engine(const OrtValue& value);

/// `dtype` is the declared one, which an empty sequence does not show.
OrtValue from_engine(const Data& result, std::optional<DType> dtype);

}  // namespace redpoll::ort
