// What the processor and the operating system offer this process.
#pragma once

#include <mutex>

#include "base/arithmetic.hpp"
#include "base/processor.hpp"

namespace redpoll {

/// The optional instructions of an Arm processor, which only the system can ask it about.
struct ArmFeatures {
  bool dot_product = false;
  bool bfloat16 = false;
};
ArmFeatures arm_features();

/// Cores in the affinity mask, capped by the cgroup's CPU quota.
int usable_cores();

/// Bytes of physical memory, capped by the cgroup's limit.
int64_t usable_memory();

/// Bytes of second-level cache for one core.
int64_t l2_cache_bytes();

/// The most memory that the process has held, in bytes.
int64_t peak_resident_bytes();

/// Spares a new block most of its page faults: a large one gets huge pages, and a middling one is mapped in one call.
void prepare_pages(void* block, size_t bytes);

int process_id();

/// A process-wide lock for short sections, which a fork never catches held.
std::mutex& fork_safe_mutex();

}  // namespace redpoll
