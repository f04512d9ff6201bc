#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.hpp"

namespace redpoll {

/// What Linux says in the text files under /sys and /proc. Any of them may be missing, as in a sandbox.
class Sysfs {
 public:
  /// Finds the process's cgroups. Tests give a folder to stand for "/".
  explicit Sysfs(std::string root = "");

  /// How many cores these logical processors belong to. One whose topology is not given is a core of its own.
  int count_cores(std::span<const int> processors) const;

  /// The tightest limits of those cgroups and their ancestors, or kInt64Max. The quota is in processors, rounded up.
  int64_t cpu_quota() const;
  int64_t memory_limit() const;

  /// The least that any of these processors' cores has to itself, where cores that share a cache divide it. 0 if none
  /// says.
  int64_t l2_cache_bytes(std::span<const int> processors) const;

 private:
  std::string processor_folder(int processor) const;

  std::string root_;
  // Cgroups and their ancestors: that of version 2, and those of two controllers of version 1.
  std::vector<std::string> unified_;
  std::vector<std::string> cpu_;
  std::vector<std::string> memory_;
};

}  // namespace redpoll
