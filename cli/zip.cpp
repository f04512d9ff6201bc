#include "zip.hpp"

#include <stb/stb_image.h>

#include <climits>

#include "bytes.hpp"

namespace redpoll::cli {
namespace {

// No stream inflates by more than this.
constexpr uint64_t kMaxInflation = 1032;

// `entry` is a record of the central directory, which has the sizes even where the file's own header lacks them.
std::string contents_of(std::string_view archive, std::string_view entry) {
  constexpr uint64_t kStored = 0;
  constexpr uint64_t kDeflated = 8;
  const uint64_t method = number_at(entry, 10, 2);
  const uint64_t size = number_at(entry, 24, 4);
  const uint64_t header = number_at(entry, 42, 4);
  if (size > INT_MAX || header > INT_MAX) fail<InputError>("it is larger than 2 GiB; save .npy files instead");
  if (method != kStored && method != kDeflated)
    fail<InputError>("it is compressed with method {}, not with deflate", method);
  const uint64_t start = header + 30 + number_at(archive, header + 26, 2) + number_at(archive, header + 28, 2);
  std::string contents(part_of(archive, start, number_at(entry, 20, 4)));
  if (method == kDeflated) {
    // The decoder reads ahead, so it is given the records behind the stream too.
    contents.assign(size, '\0');
    stbi_zlib_decode_noheader_buffer(contents.data(), static_cast<int>(size), archive.data() + start,
                                     static_cast<int>(std::min<uint64_t>(archive.size() - start, INT_MAX)));
  }
  if (checksum(contents) != number_at(entry, 16, 4)) fail<InputError>("it is damaged: a checksum is wrong");
  return contents;
}

}  // namespace

std::map<std::string, std::string> read_zip(std::string_view bytes) {
  const size_t end = bytes.rfind("PK\x05\x06");
  if (end == std::string_view::npos) fail<InputError>("it is cut short");
  std::map<std::string, std::string> files;
  uint64_t at = number_at(bytes, end + 16, 4);
  uint64_t claimed = 0;
  for (uint64_t count = number_at(bytes, end + 10, 2); count > 0; --count) {
    constexpr uint64_t kEntryBytes = 46;
    const std::string_view entry = part_of(bytes, at, kEntryBytes);
    const std::string_view name = part_of(bytes, at + kEntryBytes, number_at(entry, 28, 2));
    claimed += std::max(number_at(entry, 20, 4) * kMaxInflation, number_at(entry, 24, 4));
    if (claimed > bytes.size() * kMaxInflation && number_at(entry, 24, 4) <= INT_MAX)
      fail<InputError>("it is damaged: its files claim more bytes than it can hold");
    files.emplace(name, contents_of(bytes, entry));
    at += kEntryBytes + name.size() + number_at(entry, 30, 2) + number_at(entry, 32, 2);
  }
  return files;
}

}  // namespace redpoll::cli
