#pragma once

#include <memory>
#include <vector>

#include "base/idle_blocks.hpp"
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

/// Whether a run may hold this much with some of it to spare. Spare room that is never touched costs nothing, but it
/// must not be what takes a model to its limit.
bool is_ample(int64_t bytes, const MemoryBudget& memory);

/// The one block that holds a run's intermediate tensors. It counts against the budget only during a run, and may be
/// elsewhere in the next. Under AddressSanitizer it starts poisoned.
class Arena {
 public:
  explicit Arena(const MemoryBudget& memory) : memory_(memory), shelf_(memory.idle()), held_(memory) {}

  /// Begins a run that is likely to need so many bytes.
  void resume(int64_t expected);

  /// Makes room for `bytes`, keeping the first `kept`, and returns where they are.
  std::byte* reserve(int64_t bytes, int64_t kept);

  /// Ends a run that has needed so many bytes.
  void rest(int64_t needed);

 private:
  MemoryBudget memory_;
  IdleBlocks::Shelf shelf_;
  Reservation held_;
  std::unique_ptr<WorkingBlock> block_;
};

}  // namespace redpoll
