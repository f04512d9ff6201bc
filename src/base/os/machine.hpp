// What the processor and the operating system offer this process.
#pragma once

#include <array>
#include <mutex>
#include <string_view>

#include "base/arithmetic.hpp"

namespace redpoll {

enum class Isa { kPortable, kNeon, kNeonDot, kAvx2, kAvx512, kAvx512Vnni };

/// From the least capable to the most.
inline constexpr std::array kIsas{Isa::kPortable, Isa::kNeon,   Isa::kNeonDot,
                                  Isa::kAvx2,     Isa::kAvx512, Isa::kAvx512Vnni};

std::string_view name_of(Isa isa);
bool can_run(Isa isa);

/// Whether the processor has a dot product of bfloat16, which goes with the most capable set of its kind.
bool multiplies_bfloats(Isa isa);

/// The best instruction set that the processor has and REDPOLL_ISA allows. Throws InputError for an unknown name.
Isa choose_isa();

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

/// Tells the core that this is a spin loop.
void relax_core();

/// While this lives, the thread treats denormal floats as zero: some processors are 100 times slower on them.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t saved_mode_;
};

}  // namespace redpoll
