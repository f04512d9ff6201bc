// Facts about element types.
#pragma once

#include <redpoll/tensor.hpp>

#include "base/arithmetic.hpp"

namespace redpoll {

inline constexpr int kDTypeCount = static_cast<int>(DType::kString) + 1;

bool is_float(DType dtype);
inline bool is_half(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
bool is_signed_integer(DType dtype);
bool is_unsigned_integer(DType dtype);
inline bool is_integer(DType dtype) { return is_signed_integer(dtype) || is_unsigned_integer(dtype); }

/// The bits that carry the value, which are fewer than 8 for the narrow types.
int bits_of(DType dtype);

inline bool is_aligned(const void* elements, DType dtype) {
  return reinterpret_cast<std::uintptr_t>(elements) % size_of(dtype) == 0;
}

/// The range of an integer type or of bool.
int64_t lowest_integer(DType dtype);
uint64_t highest_integer(DType dtype);

}  // namespace redpoll
