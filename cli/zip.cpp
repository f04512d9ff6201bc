#include "zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <climits>

#include "bytes.hpp"

namespace redpoll::cli {
namespace {

// No stream inflates by more than this.
constexpr uint64_t kMaxInflation = 1032;

// What a damaged stream leaves unwritten, the checksum shows.
std::string inflated(std::string_view deflated, uint64_t size) {
  std::string contents(size, '\0');
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(deflated.data()),
                  .avail_in = static_cast<uInt>(deflated.size()),
                  .next_out = reinterpret_cast<Bytef*>(contents.data()),
                  .avail_out = static_cast<uInt>(size)};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();  // The sign says that it has no header.
  inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  return contents;
}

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
  const std::string_view stored = part_of(archive, start, number_at(entry, 20, 4));
  std::string contents = method == kDeflated ? inflated(stored, size) : std::string(stored);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size()) != number_at(entry, 16, 4))
    fail<InputError>("it is damaged: a checksum is wrong");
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
