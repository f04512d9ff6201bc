#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.hpp"

namespace redpoll {

/// What Linux says in the text files under /sys and /proc. Any of them may be missing, as in a sandbox.
class Sysfs {
 public:
  /// Tests give a folder to stand for "/".
  explicit Sysfs(std::string root = "") : root_(std::move(root)) {}

  /// How many cores these logical processors belong to. One whose topology is not given is a core of its own.
  int count_cores(std::span<const int> processors) const;

  /// The tightest limits of this process's cgroups, or kInt64Max. The quota is in processors, rounded up.
  int64_t cpu_quota() const;
  int64_t memory_limit() const;

  /// Of the first processor, or 0.
  int64_t l2_cache_bytes() const;

 private:
  std::vector<std::string> cgroup_folders() const;

  std::string root_;
};

}  // namespace redpoll
