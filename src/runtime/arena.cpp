#include "runtime/arena.hpp"

#include <algorithm>
#include <utility>

#include "base/pieces.hpp"
#include "base/poison.hpp"

namespace redpoll {
namespace {

// Where memory is poisoned, a margin keeps a step that overruns one operand from landing in the next.
int64_t room_for(int64_t bytes) { return checked_mul(div_up(bytes, kAlignment) + (kPoisons ? 1 : 0), kAlignment); }

// A change by a quarter is small, and so is one by a few cache lines.
int64_t small_change(int64_t bytes) { return bytes / 4 + 16 * kAlignment; }

}  // namespace

int64_t ArenaLayout::place(int64_t bytes) {
  const int64_t room = room_for(bytes);
  if (room == 0) return 0;
  const auto gap = std::ranges::find_if(gaps_, [&](const Gap& free) { return free.end - free.begin >= room; });
  if (gap == gaps_.end()) fail_overflow();
  const int64_t offset = std::exchange(gap->begin, gap->begin + room);
  if (gap->begin == gap->end) gaps_.erase(gap);
  peak_ = std::max(peak_, offset + room);
  return offset;
}

void ArenaLayout::remove(int64_t offset, int64_t bytes) {
  Gap freed{offset, offset + room_for(bytes)};
  if (freed.begin == freed.end) return;
  auto next = std::ranges::lower_bound(gaps_, freed.end, {}, &Gap::begin);
  if (next != gaps_.begin() && next[-1].end == freed.begin) {
    freed.begin = next[-1].begin;
    next = gaps_.erase(next - 1);
  }
  if (next->begin == freed.end) {
    next->begin = freed.begin;
  } else {
    gaps_.insert(next, freed);
  }
}

bool ArenaBuffer::resize(int64_t bytes) {
  bytes_ = bytes;
  return bytes <= room_ && room_ - bytes <= small_change(bytes);
}

void ArenaBuffer::place(ArenaLayout& layout, bool may_pad) {
  const bool creeps = placed_bytes_ > 0 && bytes_ > placed_bytes_ && bytes_ - placed_bytes_ <= small_change(bytes_);
  room_ = may_pad && creeps ? bytes_ + small_change(bytes_) / 2 : bytes_;
  placed_bytes_ = bytes_;
  offset_ = layout.place(room_);
}

bool is_ample(int64_t bytes, const MemoryBudget& memory) { return bytes <= memory.available() / 8; }

void Arena::resume(int64_t expected) {
  block_ = shelf_.take();
  if (!block_) return;
  if (block_->bytes() > expected + small_change(expected) && !is_ample(block_->bytes(), memory_)) block_.reset();
  if (block_) held_.resize(block_->bytes());
}

std::byte* Arena::reserve(int64_t bytes, int64_t kept) {
  const int64_t before = block_ ? block_->bytes() : 0;
  if (block_ && bytes <= before) return block_->start();
  // Shapes that creep up, as a key-value cache does, should not fault in a new block on every run.
  const int64_t roomy = before + before / 2;
  const int64_t capacity = roomy > bytes && is_ample(roomy, memory_) ? roomy : bytes;
  if (kept == 0) block_.reset();
  held_.resize(block_ ? checked_add(before, capacity) : capacity);
  auto block = std::make_unique<WorkingBlock>(capacity);
  if (kept > 0) {
    set_usable(block_->start(), kept, true);
    copy_bytes(block->start(), block_->start(), kept);
  }
  set_usable(block->start(), capacity, false);
  block_ = std::move(block);
  held_.resize(capacity);
  return block_->start();
}

void Arena::rest(int64_t needed) {
  shelf_.put(std::move(block_), needed);
  held_.resize(0);
}

}  // namespace redpoll
