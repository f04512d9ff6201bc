#include "base/packed_elements.hpp"

namespace redpoll {

int64_t elements_per_byte(DType dtype) { return dtype != DType::kBool && bits_of(dtype) < 8 ? 8 / bits_of(dtype) : 1; }

int64_t stored_bytes(DType dtype, int64_t count) {
  return div_up(count, elements_per_byte(dtype)) * static_cast<int64_t>(size_of(dtype));
}

void unpack_elements(const void* packed, Tensor& tensor) {
  const auto* bytes = static_cast<const std::uint8_t*>(packed);
  auto* elements = static_cast<std::uint8_t*>(tensor.data());
  const int bits = bits_of(tensor.dtype());
  const int per_byte = 8 / bits;
  for (int64_t i = std::ssize(tensor) - 1; i >= 0; --i)
    elements[i] = (bytes[i / per_byte] >> (i % per_byte * bits)) & ((1 << bits) - 1);
}

void pack_elements(const Tensor& tensor, void* packed) {
  const auto* elements = static_cast<const std::uint8_t*>(tensor.data());
  auto* bytes = static_cast<std::uint8_t*>(packed);
  const int bits = bits_of(tensor.dtype());
  const int per_byte = 8 / bits;
  for (int64_t i = 0; i < std::ssize(tensor); ++i) {
    const int earlier = i % per_byte == 0 ? 0 : bytes[i / per_byte];
    bytes[i / per_byte] = earlier | (elements[i] & ((1 << bits) - 1)) << (i % per_byte * bits);
  }
}

}  // namespace redpoll
