#pragma once

#include <memory>
#include <vector>

#include "base/memory.hpp"

namespace redpoll {

/// Gives offsets to buffers in the order in which a run makes and drops them. Each takes the lowest gap that fits,
/// so recently used memory is used again. One pass costs a few nanoseconds a buffer.
class ArenaLayout {
 public:
  int64_t place(int64_t bytes);
  void remove(int64_t offset, int64_t bytes);

  /// The bytes needed by all that was ever placed.
  int64_t peak() const { return peak_; }

 private:
  struct Gap {
    int64_t begin;
    int64_t end;
  };

  // In order, and no two adjacent. They are few even where very many buffers are live.
  std::vector<Gap> gaps_{{0, kInt64Max}};
  int64_t peak_ = 0;
};

/// A buffer's place in a layout. It keeps the place through small changes of size, so that a size that creeps up, as
/// that of a key-value cache does, seldom needs a new layout.
class ArenaBuffer {
 public:
  int64_t offset() const { return offset_; }

  /// Returns false if the place no longer suits: it is too small, or much too large.
  bool resize(int64_t bytes);

  /// With `may_pad`, a buffer that has grown a little since it was last placed gets room to go on growing.
  void place(ArenaLayout& layout, bool may_pad);
  void remove(ArenaLayout& layout) const { layout.remove(offset_, room_); }

 private:
  int64_t offset_ = 0;
  int64_t room_ = 0;
  int64_t bytes_ = 0;
  int64_t placed_bytes_ = 0;
};

/// The one block that holds a run's intermediate tensors. It only grows. Under AddressSanitizer it starts
/// poisoned.
class Arena {
 public:
  std::byte* base() const { return static_cast<std::byte*>(block_.get()); }

  /// Makes room for `bytes`, keeping the first `kept`. Returns whether the block moved.
  bool reserve(int64_t bytes, int64_t kept, const MemoryBudget& memory);

 private:
  std::shared_ptr<void> block_;
  int64_t capacity_ = 0;
};

}  // namespace redpoll
