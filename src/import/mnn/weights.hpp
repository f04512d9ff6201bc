// The many ways in which a convolution's weights are stored.
#pragma once

#include "import/mnn/storage.hpp"
#include "ops/builder/builder.hpp"

namespace redpoll::mnn {

struct Weights {
  /// The float32 weights in this shape. Quantized ones are still integers under a Dequantize or Decompress node.
  Value* build(Builder& b, const Shape& shape) const;

  Tensor elements;  ///< Flat: floats of 32 or 16 bits, or int8.

  /// For int8, the elements fall into equal blocks, and stand for element * scale + offset.
  std::vector<float> scales;
  std::vector<float> offsets;  ///< Empty if all are zero.

  Tensor bias;  ///< float32. Empty if there is none.
};

Weights read_weights(Storage& storage, const fb::Conv2D& conv);

}  // namespace redpoll::mnn
