#include "base/strings.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.hpp"
#include "base/watch.hpp"

namespace redpoll {
namespace {

struct alignas(8) StringElement {
  const char* record;  // A size_t, that many bytes, and a zero.
};

// The length of the printable character that `text` starts with, or 0.
size_t character_length(std::string_view text) {
  // Control characters are those below a space, and from 0x7F to 0x9F.
  const std::string_view character = text.substr(0, character_size(text));
  return character < " " || (character >= "\x7F" && character < "\xC2\xA0") ? 0 : character.size();
}

}  // namespace

std::string_view string_at(const TensorRef& tensor, int64_t index) {
  const char* record = tensor.as<StringElement>()[index].record;
  if (record == nullptr) return "";
  size_t size = 0;
  std::memcpy(&size, record, sizeof size);
  count_work(16 + static_cast<int64_t>(size));
  return {record + sizeof size, size};
}

int64_t packed_size(std::span<const std::string_view> strings) {
  int64_t bytes = 0;
  for (const std::string_view string : strings) {
    count_work(4);
    const size_t record = string.empty() ? 0 : sizeof(size_t) + string.size() + 1;
    bytes = checked_add(bytes, static_cast<int64_t>(sizeof(StringElement) + record));
  }
  return bytes;
}

void pack_strings(std::span<const std::string_view> strings, void* block) {
  auto* element = static_cast<StringElement*>(block);
  auto* next = reinterpret_cast<char*>(element + strings.size());
  for (const std::string_view string : strings) {
    const size_t size = string.size();
    *element++ = {size == 0 ? nullptr : next};
    count_work(16);
    if (size == 0) continue;
    std::memcpy(next, &size, sizeof size);
    copy_bytes(next + sizeof size, string.data(), std::ssize(string));
    next += sizeof size + size;
    *next++ = '\0';
  }
}

size_t character_size(std::string_view text) {
  if (text.empty()) return 0;
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  const size_t size = std::countl_one(byte(0));
  if (size == 0) return 1;
  if (size == 1 || size > 4 || size > text.size()) return 0;
  char32_t code = byte(0) & (0x7F >> size);
  for (size_t i = 1; i < size; ++i) {
    if (byte(i) >> 6 != 2) return 0;
    code = code << 6 | (byte(i) & 0x3F);
  }
  constexpr std::array<char32_t, 5> kLowest{0, 0, 0x80, 0x800, 0x10000};
  return code >= kLowest[size] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? size : 0;
}

int64_t count_characters(std::string_view text) {
  int64_t count = 0;
  for (size_t start = 0; start < text.size(); ++count) {
    const size_t size = character_size(text.substr(start));
    if (size == 0) fail<InputError>("a string is not UTF-8, at its byte {}", start);
    start += size;
    count_work(8);
  }
  return count;
}

std::string printable(std::string_view raw) {
  std::string result;
  while (!raw.empty()) {
    auto length =
        static_cast<size_t>(std::ranges::find_if(raw, [](char c) { return c < ' ' || c > '~'; }) - raw.begin());
    if (length == 0) length = character_length(raw);
    if (length == 0) result += text("\\x{:02x}", static_cast<unsigned char>(raw[0]));
    result += raw.substr(0, length);
    raw.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

}  // namespace redpoll
