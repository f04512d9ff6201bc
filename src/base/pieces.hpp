// Long passes over memory, cut up so that a run can be stopped within them. See watch.hpp.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/watch.hpp"

namespace redpoll {

/// The most work between two chances to stop. It is about a millisecond, because an estimate of cycles may be ten times
/// too low where the memory is new or far apart.
inline constexpr int64_t kMaxUncountedCycles = int64_t{1} << 21;

/// Counting shorter work would show in its time. Like all that follows, this leaves it to a caller that does much of
/// it.
inline void count_unless_short(int64_t cycles) {
  if (cycles > 1024) count_work(cycles);
}

/// Calls `body(first, count)` on consecutive pieces of [0, items), where one item takes about `cycles_each`. Each piece
/// but the last is a multiple of 64 items, if so many fit.
template <class Body>
void in_pieces(int64_t items, int64_t cycles_each, const Body& body) {
  int64_t piece = items;
  if (items > kMaxUncountedCycles || cycles_each > kMaxUncountedCycles || items * cycles_each > kMaxUncountedCycles)
      [[unlikely]] {
    piece = std::max<int64_t>(kMaxUncountedCycles / std::max<int64_t>(cycles_each, 1), 1);
    if (piece > 64) piece -= piece % 64;
  }
  for (int64_t first = 0; first < items; first += piece) {
    const int64_t count = std::min(piece, items - first);
    body(first, count);
    count_unless_short(count * cycles_each);
  }
}

/// Calls `body(i)` for each i below `items`, where a call takes a few cycles, or waits for memory.
template <class Body>
void for_each_item(int64_t items, const Body& body) {
  in_pieces(items, 16, [&](int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i) body(i);
  });
}

namespace detail {
inline constexpr int64_t kCopiedBytesPerCycle = 2;  // Into memory that is new.
inline constexpr int64_t kPieceBytes = kMaxUncountedCycles * kCopiedBytesPerCycle;
void copy_long(void* target, const void* source, int64_t bytes);
void fill_long(void* target, int value, int64_t bytes);
}  // namespace detail

/// As memcpy and memset, but they count their work, and so may throw. With no bytes, the pointers may be null.
inline void copy_bytes(void* target, const void* source, int64_t bytes) {
  if (bytes > detail::kPieceBytes) return detail::copy_long(target, source, bytes);
  if (bytes > 0) std::memcpy(target, source, bytes);
  count_unless_short(bytes / detail::kCopiedBytesPerCycle);
}
inline void fill_bytes(void* target, int value, int64_t bytes) {
  if (bytes > detail::kPieceBytes) return detail::fill_long(target, value, bytes);
  if (bytes > 0) std::memset(target, value, bytes);
  count_unless_short(bytes / detail::kCopiedBytesPerCycle);
}

/// As std::stable_sort. Short runs are sorted as they are, and then merged.
template <class T, class Before>
void sort_stably(std::vector<T>& items, const Before& before) {
  constexpr int64_t kRun = 1 << 14;
  const int64_t size = std::ssize(items);
  const auto at = [&](int64_t position) { return items.begin() + std::min(position, size); };
  for (int64_t first = 0; first < size; first += kRun) {
    std::stable_sort(at(first), at(first + kRun), before);
    count_work(128 * (at(first + kRun) - at(first)));
  }
  std::vector<T> merged;
  for (int64_t run = kRun; run < size; run *= 2) {
    merged.clear();
    merged.reserve(size);
    for (int64_t first = 0; first < size; first += 2 * run) {
      const auto middle = at(first + run);
      const auto last = at(first + 2 * run);
      for (auto left = at(first), right = middle; left != middle || right != last; count_work(16))
        merged.push_back(left == middle || (right != last && before(*right, *left)) ? *right++ : *left++);
    }
    items.swap(merged);
  }
}

/// As the vector's own constructor.
template <class T>
std::vector<T> zeroed_vector(int64_t size) {
  std::vector<T> zeros;
  zeros.reserve(size);
  in_pieces(size, sizeof(T), [&](int64_t first, int64_t count) { zeros.resize(first + count); });
  return zeros;
}

}  // namespace redpoll
