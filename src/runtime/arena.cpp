#include "runtime/arena.hpp"

#include <algorithm>
#include <cstring>

namespace redpoll {

int64_t ArenaLayout::place(int id, int64_t bytes) {
  bytes = round_up(bytes, kAlignment);
  int64_t offset = 0;
  auto next = live_.begin();
  for (; next != live_.end() && next->begin - offset < bytes; ++next) offset = next->end;
  const int64_t end = checked_add(offset, bytes);
  live_.insert(next, {offset, end, id});
  peak_ = std::max(peak_, end);
  return offset;
}

void ArenaLayout::remove(int id) { live_.erase(std::ranges::find(live_, id, &Block::id)); }

bool Arena::reserve(int64_t bytes, int64_t kept, const MemoryBudget& memory) {
  if (block_ && bytes <= capacity_) return false;
  // Shapes that creep up, as a key-value cache does, should not fault in a new block on every run. Spare room that
  // is never touched costs nothing, but it must not be what takes a model to its limit.
  const int64_t roomy = capacity_ + capacity_ / 2;
  const int64_t capacity = roomy > bytes && roomy < memory.available() / 8 ? roomy : bytes;
  if (kept == 0) *this = {};
  std::shared_ptr<void> block = memory.allocate(capacity);
  if (kept > 0) std::memcpy(block.get(), block_.get(), kept);
  block_ = std::move(block);
  capacity_ = capacity;
  return true;
}

}  // namespace redpoll
