#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/fork_safe_lock.hpp"
#include "base/function_ref.hpp"

namespace redpoll {

/// The few values, all of one type, that were asked for last. It is safe among threads and across a fork.
class LruCache {
 public:
  explicit LruCache(size_t capacity) : entries_(capacity) {}
  ~LruCache();

  /// `make` runs without the lock, so threads that miss the same key at once each call it. One result is kept.
  template <class T>
  std::shared_ptr<const T> find_or_make(std::string_view key, FunctionRef<std::shared_ptr<const T>()> make) {
    const std::shared_ptr<const void> found = find(key);
    return std::static_pointer_cast<const T>(found ? found : insert(key, make()));
  }

 private:
  struct Entry;

  std::shared_ptr<const void> find(std::string_view key);
  std::shared_ptr<const void> insert(std::string_view key, std::shared_ptr<const void> value);
  Entry* touch(std::string_view key);

  ForkSafeLock lock_;
  std::vector<std::atomic<Entry*>> entries_;  // Owned, or null.
  uint64_t uses_ = 0;
};

}  // namespace redpoll
