#include "base/paged_cache.hpp"

#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/os/machine.hpp"

namespace redpoll {
namespace {

struct HugeBlock {
  HugeBlock(const MemoryBudget& memory, int64_t bytes) : reservation(memory, bytes), start(map_huge_pages(bytes)) {}

  Reservation reservation;
  std::shared_ptr<void> start;
};

// Attention reads a few kilobytes of each page in turn. In the system's small pages, finding them takes as long.
std::shared_ptr<void> new_page(int64_t bytes, const MemoryBudget& memory) {
  const MemoryBudget::Lasting lasting;
  if (std::cmp_less(bytes, kHugePageBytes)) return memory.allocate(bytes);
  const auto block = std::make_shared<HugeBlock>(memory, bytes);
  return {block, block->start.get()};
}

}  // namespace

CacheLayer CacheLayout::add(CacheLayer layer) {
  validate(layer.heads > 0 && layer.key_size > 0 && layer.value_size > 0,
           "a cache cannot have {} heads with keys of {} and values of {}", layer.heads, layer.key_size,
           layer.value_size);
  const int64_t elements = checked_mul(layer.heads, checked_add(layer.key_size, layer.value_size));
  layer.offset = page_bytes_;
  page_bytes_ = checked_add(page_bytes_, checked_mul(elements, kPageTokens * layer.element_bytes()));
  return layer;
}

void PagedCache::reserve(int64_t count, const CacheLayout& layout, const MemoryBudget& memory, PageStore* store) {
  const auto page_like = [&](const void* original) {
    if (store != nullptr) return store->new_page(original);
    std::shared_ptr<void> page = new_page(layout.page_bytes(), memory);
    if (original != nullptr) std::memcpy(page.get(), original, layout.page_bytes());
    return page;
  };
  if (length_ % kPageTokens != 0 && pages_[length_ / kPageTokens].use_count() > 1) {
    std::shared_ptr<void>& shared = pages_[length_ / kPageTokens];
    shared = page_like(shared.get());
  }
  while (std::ssize(pages_) * kPageTokens < length_ + count) pages_.push_back(page_like(nullptr));
}

Segment PagedCache::extend(int64_t count) { return {pages_, std::exchange(length_, length_ + count), count}; }

void PagedCache::truncate(int64_t length) {
  length_ = length;
  pages_.resize(div_up(length, kPageTokens));
}

}  // namespace redpoll
