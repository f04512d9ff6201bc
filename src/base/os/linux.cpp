#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/os/machine.hpp"
#include "base/os/posix.hpp"
#include "base/os/process.hpp"
#include "base/os/sysfs.hpp"

namespace redpoll {
namespace {

// Numbers of the kernel's that musl's headers or those of an old glibc lack.
constexpr int kFutexWaitPrivate = 128;
constexpr int kFutexWakePrivate = 129;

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

}  // namespace

ArmFeatures arm_features() {
#if defined(__aarch64__)
  constexpr unsigned kCapabilities = 16, kMoreCapabilities = 26;  // AT_HWCAP and AT_HWCAP2, with their bits below.
  constexpr uint64_t kDotProduct = 1U << 20, kBFloat16 = 1U << 14, kMatrixProduct = 1U << 13;
  const uint64_t more = getauxval(kMoreCapabilities);
  return {(getauxval(kCapabilities) & kDotProduct) != 0, (more & kBFloat16) != 0, (more & kMatrixProduct) != 0};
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

int64_t reported_l2_cache_bytes() { return sysfs().l2_cache_bytes(allowed_processors()); }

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

int64_t coarse_clock_nanoseconds() { return read_nanoseconds(CLOCK_MONOTONIC_COARSE); }

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

void sleep_on(std::atomic<int>& word, int value, std::optional<int64_t> timeout_nanoseconds) {
  const int64_t nanoseconds = timeout_nanoseconds.value_or(0);
  const timespec timeout{nanoseconds / kNanosecondsPerSecond, nanoseconds % kNanosecondsPerSecond};
  syscall(SYS_futex, &word, kFutexWaitPrivate, value, timeout_nanoseconds ? &timeout : nullptr, nullptr, 0);
}

void wake_one(std::atomic<int>& word) { syscall(SYS_futex, &word, kFutexWakePrivate, 1, nullptr, nullptr, 0); }

void prefer_huge_pages(const void* start, size_t size) noexcept {
  madvise(const_cast<void*>(start), size, MADV_HUGEPAGE);
}

std::filesystem::path sibling_program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

std::string library_file(const std::string& name, int version) { return name + ".so." + std::to_string(version); }

}  // namespace redpoll
