// The little-endian fields of binary files. What lies beyond the end is an InputError.
#pragma once

#include <string_view>

#include "base/arithmetic.hpp"
#include "base/error.hpp"

namespace redpoll::cli {

inline std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) fail<InputError>("it is cut short");
  return bytes.substr(offset, size);
}

inline uint64_t number_at(std::string_view bytes, uint64_t offset, size_t size) {
  const std::string_view field = part_of(bytes, offset, size);
  uint64_t number = 0;
  for (size_t i = size; i-- > 0;) number = number << 8 | static_cast<unsigned char>(field[i]);
  return number;
}

}  // namespace redpoll::cli
