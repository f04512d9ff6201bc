#include "base/paged_cache.hpp"

#include <cstring>
#include <utility>

#include "base/error.hpp"

namespace redpoll {

CacheLayer CacheLayout::add(CacheLayer layer) {
  validate(layer.heads > 0 && layer.key_size > 0 && layer.value_size > 0,
           "a cache cannot have {} heads with keys of {} and values of {}", layer.heads, layer.key_size,
           layer.value_size);
  const int64_t elements = checked_mul(layer.heads, checked_add(layer.key_size, layer.value_size));
  layer.offset = page_bytes_;
  page_bytes_ = checked_add(page_bytes_, checked_mul(elements, kPageTokens * layer.element_bytes()));
  return layer;
}

void PagedCache::reserve(int64_t count, const CacheLayout& layout, const MemoryBudget& memory) {
  if (length_ % kPageTokens != 0 && pages_[length_ / kPageTokens].use_count() > 1) {
    std::shared_ptr<void>& shared = pages_[length_ / kPageTokens];
    std::shared_ptr<void> own = memory.allocate(layout.page_bytes());
    std::memcpy(own.get(), shared.get(), layout.page_bytes());
    shared = std::move(own);
  }
  while (std::ssize(pages_) * kPageTokens < length_ + count) pages_.push_back(memory.allocate(layout.page_bytes()));
}

Segment PagedCache::extend(int64_t count) { return {pages_, std::exchange(length_, length_ + count), count}; }

void PagedCache::truncate(int64_t length) {
  length_ = length;
  pages_.resize(div_up(length, kPageTokens));
}

}  // namespace redpoll
