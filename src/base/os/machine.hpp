// Everything that the engine asks of the operating system, beyond the C++ library. Each system has one file that
// implements it, such as linux.cpp, and no other file makes a system call.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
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
int64_t l2_cache_bytes();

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

/// New memory that starts on a huge page, and goes back to the system with its last owner. Throws std::bad_alloc.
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

// Files, by their descriptors. These throw std::system_error.

int open_for_reading(const char* path);
int duplicate_descriptor(int descriptor);
void close_descriptor(int descriptor) noexcept;

/// Nothing for a pipe, a device and the like.
std::optional<size_t> regular_file_size(int descriptor);

/// Returns how many bytes it read, which is 0 only at the end.
size_t read_some(int descriptor, std::span<char> buffer);

/// Returns false if the descriptor reports an error instead.
bool wait_until_readable(int descriptor);

/// A part of a file in memory, for as long as `bytes` has an owner.
struct Mapping {
  std::shared_ptr<void> bytes;
  bool is_readable;
  bool is_writable;
};

Mapping map_for_reading(int descriptor, size_t size);

/// Writes reach the file. `protection` is in the system's own flags, as NNAPI's callers give it.
Mapping map_shared(int descriptor, size_t offset, size_t size, int protection);

/// For all of a `map_for_reading` that stays in use: it is then read from the disk in large pieces, into huge pages.
void prefer_huge_pages(const void* start, size_t size) noexcept;

/// Drops from memory the pages of `map_for_reading` that end within this part. They can still be read again.
void drop_pages(const void* start, size_t size) noexcept;

}  // namespace redpoll
