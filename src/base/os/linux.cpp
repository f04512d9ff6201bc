#include "base/os/machine.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace redpoll {
namespace {

// The numbers that a file starts with. A cgroup without a limit says "max" or -1, which gives none.
std::vector<int64_t> read_numbers(const std::string& path) {
  std::ifstream file(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

// This process's version 2 cgroup and its ancestors, any of which may set a limit.
std::vector<std::string> cgroup_folders() {
  const std::string root = "/sys/fs/cgroup";
  std::vector<std::string> folders{root};
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3); path.size() > 1; path.erase(path.rfind('/')))
      folders.push_back(root + path);
  }
  return folders;
}

}  // namespace

ArmFeatures arm_features() {
#if defined(__aarch64__)
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0};
#else
  return {};
#endif
}

int usable_cores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  for (const std::string& folder : cgroup_folders()) {
    const auto quota_and_period = read_numbers(folder + "/cpu.max");
    if (quota_and_period.size() == 2) cores = std::min(cores, div_up(quota_and_period[0], quota_and_period[1]));
  }
  const auto quota = read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  const auto period = read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  if (!quota.empty() && !period.empty()) cores = std::min(cores, div_up(quota[0], period[0]));
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t usable_memory() {
  static const int64_t bytes = [] {
    int64_t least = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    std::vector<std::string> files{"/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    for (const std::string& folder : cgroup_folders()) files.push_back(folder + "/memory.max");
    for (const std::string& file : files) {
      for (const int64_t limit : read_numbers(file)) least = std::min(least, limit);
    }
    return least;
  }();
  return bytes;
}

int64_t l2_cache_bytes() {
  static const int64_t bytes = [] {
    const auto kibibytes = read_numbers("/sys/devices/system/cpu/cpu0/cache/index2/size");
    // Beyond 2 MiB the cache is shared by a cluster of cores.
    return std::clamp<int64_t>(kibibytes.empty() ? 512 : kibibytes[0], 256, 2048) * 1024;
  }();
  return bytes;
}

int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

void prepare_pages(void* block, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  // From this size on, one call costs less than the faults even if it is needless nine times in ten.
  constexpr size_t kMinPopulated = size_t{64} << 10;
  constexpr int kPopulateWrite = 23;  // A Linux before 5.14 refuses it, which does no harm.
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(kHugePage, kHugePage, block, bytes) != nullptr) {
    madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  } else if (bytes >= kMinPopulated && std::align(page, page, block, bytes) != nullptr) {
    madvise(block, bytes / page * page, kPopulateWrite);
  }
}

int process_id() { return getpid(); }

std::mutex& fork_safe_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace redpoll
