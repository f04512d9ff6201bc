// Working memory between runs. It is kept to spare the next run its page faults, but nothing depends on it, so it
// counts against no limit and is given back as soon as it is in the way or out of proportion.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "base/arithmetic.hpp"

namespace redpoll {

/// Uninitialised memory that no budget counts. It goes back to the system, not only to the allocator.
class WorkingBlock {
 public:
  /// Throws LimitError.
  explicit WorkingBlock(int64_t bytes);
  ~WorkingBlock();
  WorkingBlock(const WorkingBlock&) = delete;
  WorkingBlock& operator=(const WorkingBlock&) = delete;

  std::byte* start() const { return static_cast<std::byte*>(start_.get()); }
  int64_t bytes() const { return bytes_; }

 private:
  std::shared_ptr<void> start_;
  int64_t bytes_;
};

/// All those of one model. There is no lock, so it is safe among threads and across a fork.
class IdleBlocks {
  struct Place;

 public:
  /// Where one owner leaves its block. It must not outlive the IdleBlocks.
  class Shelf {
   public:
    explicit Shelf(IdleBlocks& all);
    ~Shelf();
    Shelf(const Shelf&) = delete;
    Shelf& operator=(const Shelf&) = delete;

    /// `needed` is how many of its bytes the run has used.
    void put(std::unique_ptr<WorkingBlock> block, int64_t needed);

    /// Null if the block has been given back since.
    std::unique_ptr<WorkingBlock> take() { return all_.take(place_); }

   private:
    IdleBlocks& all_;
    Place& place_;
  };

  IdleBlocks() = default;
  ~IdleBlocks();
  IdleBlocks(const IdleBlocks&) = delete;
  IdleBlocks& operator=(const IdleBlocks&) = delete;

  int64_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

  /// Gives blocks back until no more than `most` bytes are left.
  void shrink_to(int64_t most);

  /// Gives back those that are much larger than the last runs have needed, leaving the largest of these runs aside.
  /// So one large input among small ones leaves nothing behind, and large ones that keep coming find their memory.
  void end_run();

 private:
  Place& claim_place();
  std::unique_ptr<WorkingBlock> take(Place& place);

  std::atomic<Place*> places_ = nullptr;  // A list that only grows.
  std::atomic<int64_t> vacancies_ = 0;
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<uint64_t> runs_ = 0;
  std::array<std::atomic<int64_t>, 16> needs_{};  // The largest of each of the last runs, in a ring.
};

}  // namespace redpoll
