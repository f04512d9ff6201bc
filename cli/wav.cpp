#include "wav.hpp"

#include <bit>
#include <cmath>

#include "bytes.hpp"

namespace redpoll::cli {
namespace {

constexpr uint64_t kIntegers = 1;
constexpr uint64_t kFloats = 3;
constexpr uint64_t kExtensible = 0xFFFE;

std::string_view chunk_of(std::string_view bytes, std::string_view name) {
  for (uint64_t at = 12; at + 8 <= bytes.size();) {
    const uint64_t size = number_at(bytes, at + 4, 4);
    // A program that wrote to a pipe could not go back for the size, and left none or a huge one.
    const bool is_open = size == 0 || size >= INT32_MAX - UINT16_MAX;
    if (bytes.substr(at, 4) == name) return is_open ? bytes.substr(at + 8) : part_of(bytes, at + 8, size);
    at += 8 + size + size % 2;
  }
  fail<InputError>("it has no '{}' chunk", name);
}

double sample_from(uint64_t bits, uint64_t coding, size_t width) {
  if (coding == kFloats)
    return width == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits)) : std::bit_cast<double>(bits);
  if (width == 1) bits ^= 0x80;  // Bytes alone are unsigned.
  return std::ldexp(static_cast<double>(static_cast<int64_t>(bits << (64 - 8 * width))), -63);
}

}  // namespace

Sound read_wav(std::string_view bytes) {
  const std::string_view format = chunk_of(bytes, "fmt ");
  const uint64_t coding = number_at(format, number_at(format, 0, 2) == kExtensible ? 24 : 0, 2);
  const size_t channels = number_at(format, 2, 2);
  const size_t width = channels == 0 ? 0 : number_at(format, 12, 2) / channels;
  if (coding != kIntegers && coding != kFloats)
    fail<InputError>("its sound is compressed, with the coding {}; save it as PCM", coding);
  if (coding == kFloats ? width != 4 && width != 8 : width < 1 || width > 4)
    fail<InputError>("its samples have {} bytes", width);

  const std::string_view data = chunk_of(bytes, "data");
  Sound sound{static_cast<int64_t>(number_at(format, 4, 4)), std::vector<double>(data.size() / width / channels)};
  for (size_t i = 0; i < sound.samples.size() * channels; ++i) {
    sound.samples[i / channels] +=
        sample_from(number_at(data, i * width, width), coding, width) / static_cast<double>(channels);
  }
  if (sound.samples.empty()) fail<InputError>("it holds no sound");
  return sound;
}

}  // namespace redpoll::cli
