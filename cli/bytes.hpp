// The fields of binary files. What lies beyond the end is an InputError.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/arithmetic.hpp"
#include "base/error.hpp"

namespace redpoll::cli {

inline std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) fail<InputError>("it is cut short");
  return bytes.substr(offset, size);
}

inline uint64_t number_at(std::string_view bytes, uint64_t offset, size_t size, bool is_big_endian = false) {
  const std::string_view field = part_of(bytes, offset, size);
  uint64_t number = 0;
  for (size_t i = 0; i < size; ++i)
    number = number << 8 | static_cast<unsigned char>(field[is_big_endian ? i : size - 1 - i]);
  return number;
}

inline std::string big_endian(std::uint32_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16), static_cast<char>(number >> 8),
          static_cast<char>(number)};
}

/// The CRC-32 of zip archives and PNG files.
inline std::uint32_t checksum(std::string_view bytes) {
  constexpr auto kTable = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) table[byte] = table[byte] >> 1 ^ (table[byte] % 2 == 1 ? 0xEDB88320 : 0);
    }
    return table;
  }();
  std::uint32_t sum = UINT32_MAX;
  for (const char byte : bytes) sum = sum >> 8 ^ kTable[(sum ^ static_cast<unsigned char>(byte)) & 0xFF];
  return ~sum;
}

}  // namespace redpoll::cli
