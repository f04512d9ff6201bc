#include "base/os/mapped_file.hpp"

#include <array>
#include <functional>

#include "base/error.hpp"
#include "base/os/machine.hpp"

namespace redpoll {
namespace {

// No model format holds more than this in the file itself, and a stream such as /dev/zero never ends.
constexpr size_t kMaxStreamedBytes = size_t{1} << 31;

struct Descriptor {
  ~Descriptor() { close_descriptor(number); }
  int number;
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  try {
    const Descriptor descriptor{open_for_reading(path)};
    open(descriptor.number);
  } catch (const std::system_error& error) {
    throw std::filesystem::filesystem_error("cannot read", path, error.code());
  }
}

void MappedFile::open(int descriptor) {
  if (const size_t size = regular_file_size(descriptor).value_or(0); size > 0) {
    mapped_ = map_for_reading(descriptor, size).bytes;
    bytes_ = {static_cast<const char*>(mapped_.get()), size};
    return;
  }
  std::array<char, 16384> chunk{};
  while (const size_t count = read_some(descriptor, chunk)) {
    streamed_.append(chunk.data(), count);
    if (streamed_.size() > kMaxStreamedBytes) fail<LimitError>("the stream is longer than 2 GiB");
  }
  bytes_ = streamed_;
}

bool MappedFile::maps(std::string_view part) const {
  const std::less<> before;
  return mapped_ && !before(part.data(), bytes_.data()) && before(part.data(), bytes_.data() + bytes_.size());
}

void MappedFile::release(std::string_view part) const {
  if (maps(part)) drop_pages(part.data(), part.size());
}

}  // namespace redpoll
