#include "base/os/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <functional>

#include "base/error.hpp"

namespace redpoll {
namespace {

// No model format holds more than this in the file itself, and a stream such as /dev/zero never ends.
constexpr size_t kMaxStreamedBytes = size_t{1} << 31;

[[noreturn]] void fail_system() { throw std::system_error(errno, std::generic_category()); }

struct Descriptor {
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  int number;
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  try {
    const Descriptor descriptor{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    open(descriptor.number);
  } catch (const std::system_error& error) {
    throw std::filesystem::filesystem_error("cannot read", path, error.code());
  }
}

void MappedFile::open(int descriptor) {
  struct stat status {};
  if (descriptor < 0 || fstat(descriptor, &status) != 0) fail_system();
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    const auto size = static_cast<size_t>(status.st_size);
    const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED) fail_system();
    bytes_ = {static_cast<const char*>(start), size};
    mapped_ = true;
    return;
  }
  std::array<char, 16384> chunk{};
  while (const ssize_t count = read(descriptor, chunk.data(), chunk.size())) {
    if (count < 0 && errno != EINTR) fail_system();
    if (count > 0) streamed_.append(chunk.data(), count);
    if (streamed_.size() > kMaxStreamedBytes) fail<LimitError>("the stream is longer than 2 GiB");
  }
  bytes_ = streamed_;
}

MappedFile::~MappedFile() {
  if (mapped_) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::string_view part) const {
  const std::less<> before;
  if (!mapped_ || before(part.data(), bytes_.data()) || !before(part.data(), bytes_.data() + bytes_.size())) return;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  const size_t first = offset / page * page;
  const size_t last = (offset + part.size()) / page * page;
  if (first < last) madvise(const_cast<char*>(bytes_.data()) + first, last - first, MADV_DONTNEED);
}

}  // namespace redpoll
