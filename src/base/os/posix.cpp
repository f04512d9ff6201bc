// What Linux, macOS and Emscripten do alike.
#include "base/os/posix.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <clocale>
#include <cwchar>
#include <cwctype>
#include <system_error>

#include "base/error.hpp"
#include "base/os/machine.hpp"
#include "base/os/process.hpp"

namespace redpoll {
namespace {

// Only a child writes to it, while it has one thread.
constinit int own_generation = 1;
[[maybe_unused]] const int counts_forks = pthread_atfork(nullptr, nullptr, [] { ++own_generation; });

Mapping map_part(int descriptor, size_t offset, size_t size, int protection, int sharing) {
  const size_t lead = offset % page_bytes();
  if (size > SIZE_MAX - lead) fail_system(EOVERFLOW);
  void* start = mmap(nullptr, lead + size, protection, sharing, descriptor, static_cast<off_t>(offset - lead));
  if (start == MAP_FAILED) fail_system();
  return {{static_cast<std::byte*>(start) + lead, [=](void*) { munmap(start, lead + size); }},
          (protection & PROT_READ) != 0,
          (protection & PROT_WRITE) != 0};
}

void* found_by_loader(void* address) {
  if (address == nullptr) throw std::runtime_error(dlerror());
  return address;
}

}  // namespace

void fail_system(int code) { throw std::system_error(code, std::generic_category()); }

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

int64_t read_nanoseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kNanosecondsPerSecond + time.tv_nsec;
}

void discard_pages(void* block, size_t bytes) noexcept {
  const size_t page = page_bytes();
  if (std::align(page, page, block, bytes) != nullptr) madvise(block, bytes / page * page, MADV_DONTNEED);
}

std::shared_ptr<void> map_huge_pages(size_t bytes) {
  const size_t size = bytes + kHugePageBytes;
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  void* aligned = start;
  size_t space = size;
  std::align(kHugePageBytes, bytes, aligned, space);
  prepare_pages(aligned, bytes);
  return {aligned, [=](void*) { munmap(start, size); }};
}

int64_t clock_nanoseconds() { return read_nanoseconds(CLOCK_MONOTONIC); }

int fork_generation() { return own_generation; }

std::string with_case(std::string_view text, bool to_upper) {
  static const locale_t kUnicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (kUnicode == nullptr) fail<UnsupportedError>("the system's C.UTF-8 locale, for the case of letters");
  constexpr size_t kMostBytes = 4;
  std::string result(kMostBytes * text.size(), 0);
  char* end = result.data();
  const locale_t before = uselocale(kUnicode);
  std::mbstate_t state{};
  for (size_t read = 0; read < text.size();) {
    wchar_t letter = 0;
    read += std::clamp<size_t>(std::mbrtowc(&letter, &text[read], text.size() - read, &state), 1, kMostBytes);
    const std::wint_t changed = to_upper ? std::towupper(letter) : std::towlower(letter);
    end += std::wcrtomb(end, static_cast<wchar_t>(changed), &state);
  }
  uselocale(before);
  return {result.data(), end};
}

std::filesystem::path real_path(const std::filesystem::path& path) { return std::filesystem::canonical(path); }

int open_for_reading(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_system();
  return descriptor;
}

int duplicate_descriptor(int descriptor) {
  const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) fail_system();
  return copy;
}

void close_descriptor(int descriptor) noexcept { close(descriptor); }

std::optional<size_t> regular_file_size(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail_system();
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return static_cast<size_t>(status.st_size);
}

size_t read_some(int descriptor, std::span<char> buffer) {
  while (true) {
    const ssize_t count = read(descriptor, buffer.data(), buffer.size());
    if (count >= 0) return static_cast<size_t>(count);
    if (errno != EINTR) fail_system();
  }
}

bool wait_until_readable(int descriptor) {
  pollfd request{descriptor, POLLIN};
  while (poll(&request, 1, -1) < 0 && errno == EINTR) continue;
  return (request.revents & (POLLIN | POLLERR)) == POLLIN;
}

Mapping map_for_reading(int descriptor, size_t size) { return map_part(descriptor, 0, size, PROT_READ, MAP_PRIVATE); }

Mapping map_shared(int descriptor, size_t offset, size_t size, int protection) {
  return map_part(descriptor, offset, size, protection, MAP_SHARED);
}

void drop_pages(const void* start, size_t size) noexcept {
  const size_t page = page_bytes();
  const size_t lead = reinterpret_cast<std::uintptr_t>(start) % page;
  const size_t bytes = (lead + size) / page * page;
  if (bytes > 0) madvise(const_cast<char*>(static_cast<const char*>(start)) - lead, bytes, MADV_DONTNEED);
}

std::vector<std::string> own_arguments(int count, char** arguments) { return {arguments, arguments + count}; }

void become_program(const std::filesystem::path& program, std::span<const std::string> arguments) {
  std::vector<const char*> words{program.c_str()};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  words.push_back(nullptr);
  execv(program.c_str(), const_cast<char* const*>(words.data()));
  fail_system();
}

bool is_error_stream_terminal() { return isatty(STDERR_FILENO) != 0; }

Utf8Terminal::Utf8Terminal() = default;
Utf8Terminal::~Utf8Terminal() = default;

std::filesystem::path own_folder() {
  Dl_info found{};
  const bool is_known = dladdr(&own_generation, &found) != 0 && found.dli_fname != nullptr && *found.dli_fname == '/';
  return is_known ? std::filesystem::path(found.dli_fname).parent_path() : "";
}

void* load_library(const std::string& file) { return found_by_loader(dlopen(file.c_str(), RTLD_LAZY)); }
void* find_function(void* library, const char* name) { return found_by_loader(dlsym(library, name)); }

}  // namespace redpoll
