// Telling AddressSanitizer which parts of a block are in use. In any other build this does nothing.
#pragma once

#include "base/arithmetic.hpp"

#if defined(REDPOLL_POISON)
#include <sanitizer/asan_interface.h>
#endif

namespace redpoll {

#if defined(REDPOLL_POISON)
inline constexpr bool kPoisons = true;
inline void set_usable(const void* start, int64_t bytes, bool is_usable) {
  (is_usable ? __asan_unpoison_memory_region : __asan_poison_memory_region)(start, bytes);
}
#else
inline constexpr bool kPoisons = false;
inline void set_usable(const void* /*start*/, int64_t /*bytes*/, bool /*is_usable*/) {}
#endif

}  // namespace redpoll
