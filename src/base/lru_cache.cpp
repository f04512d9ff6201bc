#include "base/lru_cache.hpp"

#include <algorithm>
#include <mutex>
#include <string>

namespace redpoll {

struct LruCache::Entry {
  std::string key;
  std::shared_ptr<const void> value;
  uint64_t last_use = 0;
};

LruCache::~LruCache() {
  for (const std::atomic<Entry*>& entry : entries_) delete entry.load();
}

std::shared_ptr<const void> LruCache::find(std::string_view key) {
  const std::lock_guard lock(lock_);
  const Entry* entry = touch(key);
  return entry != nullptr ? entry->value : nullptr;
}

std::shared_ptr<const void> LruCache::insert(std::string_view key, std::shared_ptr<const void> value) {
  // Whichever entry this holds at the end is destroyed after the lock is released.
  auto spare = std::make_unique<Entry>(Entry{std::string(key), value});
  const std::lock_guard lock(lock_);
  if (const Entry* earlier = touch(key)) return earlier->value;
  spare->last_use = ++uses_;
  const auto last_use = [](const Entry* entry) { return entry != nullptr ? entry->last_use : 0; };
  spare.reset(std::ranges::min_element(entries_, {}, last_use)->exchange(spare.release()));
  return value;
}

LruCache::Entry* LruCache::touch(std::string_view key) {
  for (Entry* entry : entries_) {
    if (entry == nullptr || entry->key != key) continue;
    entry->last_use = ++uses_;
    return entry;
  }
  return nullptr;
}

}  // namespace redpoll
