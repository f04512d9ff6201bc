#include "base/idle_blocks.hpp"

#include <algorithm>
#include <utility>

#include "base/memory.hpp"
#include "base/os/machine.hpp"

namespace redpoll {
namespace {

// So much is not worth the page faults of getting it again.
constexpr int64_t kAlwaysKeptBytes = int64_t{16} << 20;

// The allocator soon finds another use for a smaller block.
constexpr int64_t kMinDiscardedBytes = int64_t{1} << 20;

}  // namespace

WorkingBlock::WorkingBlock(int64_t bytes) : start_(MemoryBudget::allocate_uncounted(bytes)), bytes_(bytes) {}

WorkingBlock::~WorkingBlock() {
  if (bytes_ >= kMinDiscardedBytes) discard_pages(start(), bytes_);
}

struct IdleBlocks::Place {
  Place* next = nullptr;
  std::atomic<bool> is_claimed = true;
  std::atomic<WorkingBlock*> block = nullptr;  // Whoever exchanges it for null owns it.
  std::atomic<int64_t> bytes = 0;              // For those who do not.
};

IdleBlocks::Shelf::Shelf(IdleBlocks& all) : all_(all), place_(all.claim_place()) {}

IdleBlocks::Shelf::~Shelf() {
  take();
  place_.is_claimed = false;
  ++all_.vacancies_;
}

void IdleBlocks::Shelf::put(std::unique_ptr<WorkingBlock> block, int64_t needed) {
  std::atomic<int64_t>& largest = all_.needs_[all_.runs_.load(std::memory_order_relaxed) % all_.needs_.size()];
  if (needed > largest.load(std::memory_order_relaxed)) largest.store(needed, std::memory_order_relaxed);
  all_.bytes_ += block->bytes();
  place_.bytes.store(block->bytes(), std::memory_order_relaxed);
  place_.block.store(block.release(), std::memory_order_release);
}

IdleBlocks::~IdleBlocks() {
  for (Place* place = places_; place != nullptr;) delete std::exchange(place, place->next);
}

IdleBlocks::Place& IdleBlocks::claim_place() {
  for (Place* place = places_; place != nullptr && vacancies_ > 0; place = place->next) {
    if (place->is_claimed.exchange(true)) continue;
    --vacancies_;
    return *place;
  }
  auto* const place = new Place{places_};
  while (!places_.compare_exchange_weak(place->next, place)) continue;
  return *place;
}

std::unique_ptr<WorkingBlock> IdleBlocks::take(Place& place) {
  std::unique_ptr<WorkingBlock> block(place.block.exchange(nullptr, std::memory_order_acquire));
  if (block) bytes_ -= block->bytes();
  return block;
}

void IdleBlocks::shrink_to(int64_t most) {
  for (Place* place = places_; place != nullptr && bytes() > most; place = place->next) take(*place);
}

void IdleBlocks::end_run() {
  const uint64_t runs = ++runs_;
  needs_[runs % needs_.size()].store(0, std::memory_order_relaxed);
  if (runs == 1 || bytes() <= kAlwaysKeptBytes) return;
  int64_t largest = 0;
  int64_t usual = 0;
  for (const int64_t need : needs_) {
    usual = std::max(usual, std::min(largest, need));
    largest = std::max(largest, need);
  }
  for (Place* place = places_; place != nullptr; place = place->next) {
    if (place->bytes.load(std::memory_order_relaxed) > 2 * usual + kAlwaysKeptBytes) take(*place);
  }
}

}  // namespace redpoll
