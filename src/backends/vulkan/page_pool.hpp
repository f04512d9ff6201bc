// The caches of a language model's sequences, on the GPU.
#pragma once

#include <map>

#include "backends/vulkan/resources.hpp"
#include "base/fork_safe_lock.hpp"
#include "base/paged_cache.hpp"

namespace redpoll::vulkan {

/// A shader can reach only a few buffers, each of a limited size. So each layer has one buffer with its part of every
/// page, and a page is a number. The buffers grow with the most pages in use, and are freed with the last.
class PagePool final : public PageStore, public std::enable_shared_from_this<PagePool> {
 public:
  explicit PagePool(std::shared_ptr<Resources> resources) : resources_(std::move(resources)) {}

  /// At load. Returns whether the layer is stored as float16.
  bool add(const CacheLayer& layer);
  bool has_layers() const { return !layers_.empty(); }

  std::shared_ptr<void> new_page(const void* original) override;
  static int number_of(const void* page) { return *static_cast<const int*>(page); }

  /// The buffers move as they grow, so a run holds this from before it asks for them until it ends.
  ForkSafeLock& turn() { return turn_; }
  const BufferPtr& buffer(const CacheLayer& layer) const { return layers_.at(layer.offset).buffer; }

 private:
  struct Layer {
    int64_t page_bytes;
    BufferPtr buffer;
  };
  struct Page;

  int take_number();
  void grow();
  void give_back(int number) noexcept;

  std::shared_ptr<Resources> resources_;
  std::map<int64_t, Layer> layers_;  // By their offsets in a page of the host's.
  ForkSafeLock turn_;
  std::mutex numbers_lock_;
  std::vector<int> free_numbers_;
  int capacity_ = 0;
};

}  // namespace redpoll::vulkan
