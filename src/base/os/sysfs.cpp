#include "base/os/sysfs.hpp"

#include <algorithm>
#include <fstream>
#include <set>

namespace redpoll {
namespace {

// The numbers that a file starts with. A cgroup without a limit says "max" or -1, which gives none.
std::vector<int64_t> read_numbers(const std::string& path) {
  std::ifstream file(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

}  // namespace

// The threads of one core have the same list of siblings, such as "0,64" or "2-3", so the lists need no parsing.
int Sysfs::count_cores(std::span<const int> processors) const {
  std::set<std::string> cores;
  for (const int processor : processors) {
    const std::string number = std::to_string(processor);
    std::ifstream file(root_ + "/sys/devices/system/cpu/cpu" + number + "/topology/thread_siblings_list");
    std::string siblings;
    cores.insert(file >> siblings ? siblings : number);
  }
  return static_cast<int>(cores.size());
}

int64_t Sysfs::cpu_quota() const {
  int64_t least = kInt64Max;
  for (const std::string& folder : cgroup_folders()) {
    const auto quota_and_period = read_numbers(folder + "/cpu.max");
    if (quota_and_period.size() == 2) least = std::min(least, div_up(quota_and_period[0], quota_and_period[1]));
  }
  const auto quota = read_numbers(root_ + "/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  const auto period = read_numbers(root_ + "/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  if (!quota.empty() && !period.empty()) least = std::min(least, div_up(quota[0], period[0]));
  return least;
}

int64_t Sysfs::memory_limit() const {
  std::vector<std::string> files{root_ + "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
  for (const std::string& folder : cgroup_folders()) files.push_back(folder + "/memory.max");
  int64_t least = kInt64Max;
  for (const std::string& file : files) {
    for (const int64_t limit : read_numbers(file)) least = std::min(least, limit);
  }
  return least;
}

int64_t Sysfs::l2_cache_bytes() const {
  const auto kibibytes = read_numbers(root_ + "/sys/devices/system/cpu/cpu0/cache/index2/size");
  return kibibytes.empty() ? 0 : kibibytes[0] * 1024;
}

// This process's version 2 cgroup and its ancestors, any of which may set a limit.
std::vector<std::string> Sysfs::cgroup_folders() const {
  const std::string top = root_ + "/sys/fs/cgroup";
  std::vector<std::string> folders{top};
  std::ifstream file(root_ + "/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3); path.size() > 1; path.erase(path.rfind('/'))) folders.push_back(top + path);
  }
  return folders;
}

}  // namespace redpoll
