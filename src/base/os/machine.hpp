// Everything that the engine asks of the operating system, beyond the C++ library. Each system has one file that
// implements it, such as linux.cpp, with the help of posix.cpp. No file outside this folder makes a system call.
#pragma once

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include "base/arithmetic.hpp"
#include "base/processor.hpp"

namespace redpoll {

// The processors.

/// The optional instructions of an Arm processor, which only the system can ask it about.
struct ArmFeatures {
  bool dot_product = false;
  bool bfloat16 = false;
  bool matrix_product = false;  ///< i8mm
};
ArmFeatures arm_features();

/// Logical processors in the affinity mask of the main thread or the caller, capped by the cgroup's CPU quota.
int logical_cores();

/// The same, with the hardware threads of one core counted once.
int physical_cores();

/// Bytes of second-level cache for one of those cores. Any thread may land on any core, so it is the least.
/// 0 if the system does not say.
int64_t reported_l2_cache_bytes();

/// The same, as far as it can be believed. A virtual machine may show a cache that cores share as each one's own.
inline int64_t l2_cache_bytes() {
  static const int64_t bytes = reported_l2_cache_bytes();
  return bytes == 0 ? 512 << 10 : std::clamp<int64_t>(bytes, 256 << 10, 2 << 20);
}

/// Lets a thread run on all of them. It starts with the mask of the thread that made it.
void unpin(std::thread& thread) noexcept;

// Memory.

/// Bytes of physical memory, capped by the cgroup's limit.
int64_t usable_memory();

/// The most memory that the process has held, in bytes.
int64_t peak_resident_bytes();

/// Spares a new block most of its page faults: a large one gets huge pages, and a middling one is mapped in one call.
void prepare_pages(void* block, size_t bytes);

/// Gives the pages of a block that is about to be freed back to the system, which the allocator might not.
void discard_pages(void* block, size_t bytes) noexcept;

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

/// New memory, in huge pages where there are any, that goes back to the system with its last owner. Throws bad_alloc.
std::shared_ptr<void> map_huge_pages(size_t bytes);

// Time and threads.

/// A steady clock. The coarse one is several times quicker to read, and lags behind by a few milliseconds at most.
int64_t clock_nanoseconds();
int64_t coarse_clock_nanoseconds();

bool is_main_thread();

/// Starts at 1, and is one more in a forked child than in its parent. It costs no system call.
int fork_generation();

/// Sleeps if `word` holds `value`, until `wake_one` or the timeout. It may return sooner. Unlike std::atomic::wait it
/// keeps no table of waiters in the process, which a fork would leave inconsistent.
void sleep_on(std::atomic<int>& word, int value, std::optional<int64_t> timeout_nanoseconds = std::nullopt);
void wake_one(std::atomic<int>& word);

// Text.

/// Valid UTF-8 under Unicode's simple case mappings. Throws UnsupportedError if the system lacks them.
std::string with_case(std::string_view text, bool to_upper);

// Files. These throw std::system_error.

/// The absolute path with no link in it, of a file or folder that exists. Its error is a filesystem_error.
std::filesystem::path real_path(const std::filesystem::path& path);

int open_for_reading(const std::filesystem::path& path);
void close_descriptor(int descriptor) noexcept;

/// Nothing for a pipe, a device and the like.
std::optional<size_t> regular_file_size(int descriptor);

/// Returns how many bytes it read, which is 0 only at the end.
size_t read_some(int descriptor, std::span<char> buffer);

/// A part of a file in memory, for as long as `bytes` has an owner.
struct Mapping {
  std::shared_ptr<void> bytes;
  bool is_readable;
  bool is_writable;
};

Mapping map_for_reading(int descriptor, size_t size);

/// For all of a `map_for_reading` that stays in use: it is then read from the disk in large pieces, into huge pages.
void prefer_huge_pages(const void* start, size_t size) noexcept;

/// Drops from memory the pages of `map_for_reading` that end within this part. They can still be read again.
void drop_pages(const void* start, size_t size) noexcept;

// What NNAPI does with its callers' descriptors. Windows has none of these.

int duplicate_descriptor(int descriptor);

/// Returns false if the descriptor reports an error instead.
bool wait_until_readable(int descriptor);

/// Writes reach the file. `protection` is in the system's own flags.
Mapping map_shared(int descriptor, size_t offset, size_t size, int protection);

}  // namespace redpoll
