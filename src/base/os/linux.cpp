#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <numeric>
#include <system_error>
#include <vector>

#include "base/os/machine.hpp"
#include "base/os/sysfs.hpp"

namespace redpoll {
namespace {

constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;

// Only a child writes to it, while it has one thread.
constinit int own_generation = 1;
[[maybe_unused]] const int counts_forks = pthread_atfork(nullptr, nullptr, [] { ++own_generation; });

[[noreturn]] void fail_system(int code = errno) { throw std::system_error(code, std::generic_category()); }

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

int64_t read_nanoseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kNanosecondsPerSecond + time.tv_nsec;
}

// Never destroyed, since other threads may load models during exit.
const Sysfs& sysfs() {
  static const Sysfs* const files = new Sysfs();
  return *files;
}

// A mask belongs to a thread. That of the process is its main thread's, so a caller that is pinned does not narrow it.
std::optional<cpu_set_t> allowed_mask() {
  cpu_set_t own;
  cpu_set_t process;
  if (sched_getaffinity(0, sizeof own, &own) != 0) return std::nullopt;
  if (sched_getaffinity(getpid(), sizeof process, &process) == 0) CPU_OR(&own, &own, &process);
  return own;
}

std::vector<int> allowed_processors() {
  std::vector<int> processors;
  if (const std::optional<cpu_set_t> mask = allowed_mask()) {
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
      if (CPU_ISSET(processor, &*mask)) processors.push_back(processor);
    }
  } else {
    processors.resize(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
    std::iota(processors.begin(), processors.end(), 0);
  }
  return processors;
}

int within_quota(int64_t cores) { return static_cast<int>(std::min(cores, sysfs().cpu_quota())); }

Mapping map_part(int descriptor, size_t offset, size_t size, int protection, int sharing) {
  const size_t lead = offset % page_bytes();
  if (size > SIZE_MAX - lead) fail_system(EOVERFLOW);
  void* start = mmap(nullptr, lead + size, protection, sharing, descriptor, static_cast<off_t>(offset - lead));
  if (start == MAP_FAILED) fail_system();
  return {{static_cast<std::byte*>(start) + lead, [=](void*) { munmap(start, lead + size); }},
          (protection & PROT_READ) != 0,
          (protection & PROT_WRITE) != 0};
}

}  // namespace

ArmFeatures arm_features() {
#if defined(__aarch64__)
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0,
          (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
#else
  return {};
#endif
}

int logical_cores() { return within_quota(std::ssize(allowed_processors())); }

int physical_cores() {
  // The topology is a file for each processor, which on a large machine takes longer to read than a small model.
  thread_local std::vector<int> counted;
  thread_local int cores = 0;
  if (std::vector<int> processors = allowed_processors(); processors != counted) {
    cores = sysfs().count_cores(processors);
    counted = std::move(processors);
  }
  return within_quota(cores);
}

int64_t l2_cache_bytes() {
  static const int64_t bytes = sysfs().l2_cache_bytes(allowed_processors());
  // A virtual machine may show a cache that a cluster of cores shares as each one's own.
  return bytes == 0 ? 512 << 10 : std::clamp<int64_t>(bytes, 256 << 10, 2 << 20);
}

void unpin(std::thread& thread) noexcept {
  if (const std::optional<cpu_set_t> mask = allowed_mask())
    pthread_setaffinity_np(thread.native_handle(), sizeof *mask, &*mask);
}

int64_t usable_memory() {
  static const auto bytes = std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), sysfs().memory_limit());
  return bytes;
}

int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

void prepare_pages(void* block, size_t bytes) {
  // From this size on, one call costs less than the faults.
  constexpr size_t kMinPopulated = size_t{64} << 10;
  constexpr int kPopulateWrite = 23;  // A Linux before 5.14 refuses it, which does no harm.
  static const size_t page = page_bytes();
  if (std::align(kHugePageBytes, kHugePageBytes, block, bytes) != nullptr) {
    madvise(block, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  } else if (bytes >= kMinPopulated && std::align(page, page, block, bytes) != nullptr) {
    // The allocator mostly returns pages that it has used before, and asking about the last one costs far less.
    const size_t whole = bytes / page * page;
    unsigned char is_resident = 0;
    mincore(static_cast<char*>(block) + whole - page, page, &is_resident);
    if ((is_resident & 1) == 0) madvise(block, whole, kPopulateWrite);
  }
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
int64_t coarse_clock_nanoseconds() { return read_nanoseconds(CLOCK_MONOTONIC_COARSE); }

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

int fork_generation() { return own_generation; }

void sleep_on(std::atomic<int>& word, int value, std::optional<int64_t> timeout_nanoseconds) {
  const int64_t nanoseconds = timeout_nanoseconds.value_or(0);
  const timespec timeout{nanoseconds / kNanosecondsPerSecond, nanoseconds % kNanosecondsPerSecond};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, timeout_nanoseconds ? &timeout : nullptr, nullptr, 0);
}

void wake_one(std::atomic<int>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0); }

int open_for_reading(const char* path) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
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

void prefer_huge_pages(const void* start, size_t size) noexcept {
  madvise(const_cast<void*>(start), size, MADV_HUGEPAGE);
}

void drop_pages(const void* start, size_t size) noexcept {
  const size_t page = page_bytes();
  const size_t lead = reinterpret_cast<std::uintptr_t>(start) % page;
  const size_t bytes = (lead + size) / page * page;
  if (bytes > 0) madvise(const_cast<char*>(static_cast<const char*>(start)) - lead, bytes, MADV_DONTNEED);
}

}  // namespace redpoll
