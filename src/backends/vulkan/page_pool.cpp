#include "backends/vulkan/page_pool.hpp"

#include "base/error.hpp"

namespace redpoll::vulkan {

struct PagePool::Page {
  explicit Page(std::shared_ptr<PagePool> owner) : pool(std::move(owner)), number(pool->take_number()) {}
  ~Page() { pool->give_back(number); }
  Page(const Page&) = delete;
  Page& operator=(const Page&) = delete;

  std::shared_ptr<PagePool> pool;
  int number;
};

bool PagePool::add(const CacheLayer& layer) {
  const bool is_half =
      resources_->gpu()->traits().stores_halves && (layer.dtype == DType::kFloat16 || resources_->stores_halves());
  layers_[layer.offset].page_bytes =
      layer.heads * (layer.key_size + layer.value_size) * kPageTokens * (is_half ? 2 : 4);
  return is_half;
}

std::shared_ptr<void> PagePool::new_page(const void* original) {
  resources_->gpu()->check_usable();
  const std::lock_guard held(turn_);
  const auto page = std::make_shared<Page>(shared_from_this());
  if (original != nullptr) {
    std::vector<plugin::Command> copies;
    for (const auto& [offset, layer] : layers_) {
      const int64_t bytes = layer.page_bytes;
      copies.push_back(copy_command(layer.buffer->range(number_of(original) * bytes, bytes),
                                    layer.buffer->range(page->number * bytes, bytes)));
    }
    resources_->run_now(copies);
  }
  return {page, &page->number};
}

int PagePool::take_number() {
  const std::lock_guard held(numbers_lock_);
  if (free_numbers_.empty()) grow();
  const int number = free_numbers_.back();
  free_numbers_.pop_back();
  return number;
}

// By a quarter, and one layer at a time, so that little is held twice. If that fails, some layers have room to spare.
void PagePool::grow() {
  const int64_t limit = resources_->gpu()->traits().max_binding_bytes;
  int64_t wanted = capacity_ + 1 + capacity_ / 4;
  for (const auto& [offset, layer] : layers_) wanted = std::min(wanted, limit / layer.page_bytes);
  if (wanted <= capacity_) {
    fail<LimitError>(
        "the caches of all sequences hold {} tokens, and more would pass the GPU's limit of {} bytes in a layer",
        capacity_ * kPageTokens, limit);
  }
  for (auto& [offset, layer] : layers_) {
    if (layer.buffer && layer.buffer->bytes() >= wanted * layer.page_bytes) continue;
    BufferPtr larger = resources_->allocate(wanted * layer.page_bytes);
    const int64_t used = capacity_ * layer.page_bytes;
    if (used > 0) resources_->run_now(std::array{copy_command(layer.buffer->range(0, used), larger->range(0, used))});
    layer.buffer = std::move(larger);
  }
  free_numbers_.reserve(wanted);  // Giving one back then cannot fail.
  while (capacity_ < wanted) free_numbers_.push_back(capacity_++);
}

void PagePool::give_back(int number) noexcept {
  if (!can_call_driver()) return;
  const std::lock_guard held(numbers_lock_);
  free_numbers_.push_back(number);
  if (std::ssize(free_numbers_) < capacity_) return;
  free_numbers_.clear();
  capacity_ = 0;
  for (auto& [offset, layer] : layers_) layer.buffer.reset();
}

}  // namespace redpoll::vulkan
