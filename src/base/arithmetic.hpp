// Integer arithmetic for sizes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace redpoll {

using std::int64_t;
using std::size_t;
using std::uint64_t;

inline constexpr int64_t kInt64Min = std::numeric_limits<int64_t>::min();
inline constexpr int64_t kInt64Max = std::numeric_limits<int64_t>::max();

/// Throws LimitError.
[[noreturn]] void fail_overflow();

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail_overflow();
  return sum;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail_overflow();
  return product;
}

/// Division that rounds down. `b` is not 0, nor -1 when `a` is the lowest integer.
constexpr int64_t div_down(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

/// Division that rounds up, under the same conditions.
constexpr int64_t div_up(int64_t a, int64_t b) { return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0); }

constexpr int64_t round_up(int64_t a, int64_t multiple) { return div_up(a, multiple) * multiple; }

}  // namespace redpoll
