// How ONNX and TFLite store types narrower than a byte: several to a byte, with the first in the lowest bits.
#pragma once

#include "base/dtype.hpp"

namespace redpoll {

int64_t elements_per_byte(DType dtype);

/// For any type of numbers, packed or not.
int64_t stored_bytes(DType dtype, int64_t count);

/// `packed` may be the start of the tensor's own memory.
void unpack_elements(const void* packed, Tensor& tensor);
void pack_elements(const Tensor& tensor, void* packed);

}  // namespace redpoll
