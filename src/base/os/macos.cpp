#include <mach-o/dyld.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/sysctl.h>

#include <algorithm>

#include "base/os/machine.hpp"
#include "base/os/posix.hpp"
#include "base/os/process.hpp"

// The C++ library's own waits use these, and no header declares them.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" int __ulock_wait(std::uint32_t operation, void* word, std::uint64_t value, std::uint32_t microseconds);
extern "C" int __ulock_wake(std::uint32_t operation, void* word, std::uint64_t unused);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace redpoll {
namespace {

constexpr std::uint32_t kCompareAndWait = 1;

// 0 if the system does not know the name. One of four bytes fills the low half.
int64_t system_number(const char* name) {
  int64_t number = 0;
  size_t size = sizeof number;
  return sysctlbyname(name, &number, &size, nullptr, 0) == 0 ? number : 0;
}

int count_of(const char* name) { return static_cast<int>(std::max<int64_t>(system_number(name), 1)); }

}  // namespace

ArmFeatures arm_features() {
  static const ArmFeatures features{system_number("hw.optional.arm.FEAT_DotProd") != 0,
                                    system_number("hw.optional.arm.FEAT_BF16") != 0,
                                    system_number("hw.optional.arm.FEAT_I8MM") != 0};
  return features;
}

int logical_cores() { return count_of("hw.logicalcpu"); }
int physical_cores() { return count_of("hw.physicalcpu"); }

// Level 0 is the fastest kind of core.
int64_t reported_l2_cache_bytes() {
  return system_number("hw.perflevel0.l2cachesize") / count_of("hw.perflevel0.cpusperl2");
}

void unpin(std::thread& /*thread*/) noexcept {}

int64_t usable_memory() {
  static const int64_t bytes = system_number("hw.memsize");
  return bytes;
}

int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

void prepare_pages(void* /*block*/, size_t /*bytes*/) {}
void prefer_huge_pages(const void* /*start*/, size_t /*size*/) noexcept {}

int64_t coarse_clock_nanoseconds() { return clock_nanoseconds(); }

bool is_main_thread() { return pthread_main_np() != 0; }

void sleep_on(std::atomic<int>& word, int value, std::optional<int64_t> timeout_nanoseconds) {
  // 0 means no timeout.
  const int64_t microseconds = timeout_nanoseconds ? std::clamp<int64_t>(*timeout_nanoseconds / 1000, 1, INT32_MAX) : 0;
  __ulock_wait(kCompareAndWait, &word, static_cast<std::uint32_t>(value), static_cast<std::uint32_t>(microseconds));
}

void wake_one(std::atomic<int>& word) { __ulock_wake(kCompareAndWait, &word, 0); }

std::filesystem::path sibling_program(const std::string& name) {
  std::uint32_t size = 0;
  _NSGetExecutablePath(nullptr, &size);
  std::vector<char> own(size);
  _NSGetExecutablePath(own.data(), &size);
  return real_path(own.data()).replace_filename(name);
}

std::string library_file(const std::string& name, int version) {
  return name + "." + std::to_string(version) + ".dylib";
}

}  // namespace redpoll
