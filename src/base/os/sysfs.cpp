#include "base/os/sysfs.hpp"

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

namespace redpoll {
namespace {

std::vector<std::string> split_stream(std::istream&& stream, char separator) {
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(std::move(part));
  return parts;
}

std::vector<std::string> read_lines(const std::string& path) { return split_stream(std::ifstream(path), '\n'); }

std::vector<std::string> fields_of(const std::string& line, char separator) {
  return split_stream(std::istringstream(line), separator);
}

// The numbers that a file starts with. A cgroup without a limit says "max" or -1, which gives none.
std::vector<int64_t> read_numbers(const std::string& path) {
  std::ifstream file(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

// From a list such as "0-3,8".
std::vector<int> read_processors(const std::string& path) {
  std::ifstream file(path);
  std::vector<int> processors;
  for (int first = 0; file >> first; file.ignore()) {
    int last = first;
    if (file.peek() == '-') file.ignore() >> last;
    while (first <= last) processors.push_back(first++);
  }
  return processors;
}

// A hierarchy of cgroups, by its controller. That of version 2 has none.
struct Hierarchy {
  bool is_among(const std::string& controllers) const {
    return controller.empty() ? controllers.empty() : std::ranges::count(fields_of(controllers, ','), controller) > 0;
  }

  // A line of /proc/self/cgroup is "number:controllers:path".
  std::string own_path(const std::vector<std::string>& memberships) const {
    for (const std::string& line : memberships) {
      const size_t first = line.find(':') + 1;
      const size_t last = line.find(':', first);
      if (last != std::string::npos && is_among(line.substr(first, last - first))) return line.substr(last + 1);
    }
    return "";
  }

  // The cgroup that is mounted, and where. A line of /proc/self/mountinfo has them as its fourth and fifth fields, and
  // ends with the type, the source and the options. A later mount hides an earlier one.
  std::pair<std::string, std::string> mount(const std::vector<std::string>& mounts) const {
    std::pair<std::string, std::string> found{"/", "/sys/fs/cgroup/" + controller};
    for (const std::string& line : mounts) {
      if (line.find(controller.empty() ? " - cgroup2 " : " - cgroup ") == std::string::npos) continue;
      const std::vector<std::string> fields = fields_of(line, ' ');
      if (fields.size() > 4 && (controller.empty() || is_among(fields.back()))) found = {fields[3], fields[4]};
    }
    return found;
  }

  std::string controller;
};

}  // namespace

Sysfs::Sysfs(std::string root) : root_(std::move(root)) {
  const std::vector<std::string> memberships = read_lines(root_ + "/proc/self/cgroup");
  const std::vector<std::string> mounts = read_lines(root_ + "/proc/self/mountinfo");
  const auto folders_in = [&](const Hierarchy& hierarchy) {
    const auto [top, place] = hierarchy.mount(mounts);
    // A container may be told its whole path, and be shown only the cgroups from its own downwards.
    std::string path = hierarchy.own_path(memberships);
    if (top != "/") path = path.starts_with(top + "/") ? path.substr(top.size()) : "";
    std::vector<std::string> folders{root_ + place};
    for (; path.size() > 1 && path[0] == '/'; path.erase(path.rfind('/'))) folders.push_back(folders[0] + path);
    return folders;
  };
  unified_ = folders_in({""});
  cpu_ = folders_in({"cpu"});
  memory_ = folders_in({"memory"});
}

std::string Sysfs::processor_folder(int processor) const {
  return root_ + "/sys/devices/system/cpu/cpu" + std::to_string(processor);
}

int Sysfs::count_cores(std::span<const int> processors) const {
  std::set<int> cores;
  for (const int processor : processors) {
    const std::vector<int> siblings = read_processors(processor_folder(processor) + "/topology/thread_siblings_list");
    cores.insert(siblings.empty() ? processor : siblings[0]);
  }
  return static_cast<int>(cores.size());
}

int64_t Sysfs::cpu_quota() const {
  int64_t least = kInt64Max;
  for (const std::string& folder : unified_) {
    const auto quota_and_period = read_numbers(folder + "/cpu.max");
    if (quota_and_period.size() == 2) least = std::min(least, div_up(quota_and_period[0], quota_and_period[1]));
  }
  for (const std::string& folder : cpu_) {
    for (const int64_t quota : read_numbers(folder + "/cpu.cfs_quota_us")) {
      for (const int64_t period : read_numbers(folder + "/cpu.cfs_period_us"))
        least = std::min(least, div_up(quota, period));
    }
  }
  return least;
}

int64_t Sysfs::memory_limit() const {
  int64_t least = kInt64Max;
  const auto obey = [&](const std::string& file) {
    for (const int64_t limit : read_numbers(file)) least = std::min(least, limit);
  };
  for (const std::string& folder : unified_) obey(folder + "/memory.max");
  for (const std::string& folder : memory_) obey(folder + "/memory.limit_in_bytes");
  return least;
}

// Linux lists a processor's caches by level, and the first level is two of them.
int64_t Sysfs::l2_cache_bytes(std::span<const int> processors) const {
  int64_t least = kInt64Max;
  std::set<int> seen;
  for (const int processor : processors) {
    if (seen.contains(processor)) continue;
    const std::string folder = processor_folder(processor) + "/cache/index2";
    const std::vector<int> sharers = read_processors(folder + "/shared_cpu_list");
    seen.insert(sharers.begin(), sharers.end());
    for (const int64_t kibibytes : read_numbers(folder + "/size"))
      least = std::min(least, kibibytes * 1024 / (sharers.size() > 1 ? count_cores(sharers) : 1));
  }
  return least == kInt64Max ? 0 : least;
}

}  // namespace redpoll
