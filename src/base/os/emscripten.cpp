// WebAssembly, which is told little about its machine. No program is built for it.
#include <emscripten/em_asm.h>
#include <emscripten/heap.h>
#include <emscripten/threading.h>

#include <cmath>

#include "base/os/machine.hpp"

namespace redpoll {

ArmFeatures arm_features() { return {}; }

// A thread needs a worker that was started with the module, so whoever starts it decides.
int logical_cores() {
  static const int threads = MAIN_THREAD_EM_ASM_INT(return Module["threads"]);
  return threads;
}

int physical_cores() { return logical_cores(); }
int64_t reported_l2_cache_bytes() { return 0; }
void unpin(std::thread& /*thread*/) noexcept {}

int64_t usable_memory() { return emscripten_get_heap_max(); }
int64_t peak_resident_bytes() { return emscripten_get_heap_size(); }

void prepare_pages(void* /*block*/, size_t /*bytes*/) {}
void prefer_huge_pages(const void* /*start*/, size_t /*size*/) noexcept {}

int64_t coarse_clock_nanoseconds() { return clock_nanoseconds(); }

bool is_main_thread() { return emscripten_is_main_runtime_thread(); }

void sleep_on(std::atomic<int>& word, int value, std::optional<int64_t> timeout_nanoseconds) {
  emscripten_futex_wait(&word, value, timeout_nanoseconds ? static_cast<double>(*timeout_nanoseconds) / 1e6 : INFINITY);
}

void wake_one(std::atomic<int>& word) { emscripten_futex_wake(&word, 1); }

}  // namespace redpoll
