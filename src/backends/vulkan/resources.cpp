#include "backends/vulkan/resources.hpp"

#include "base/error.hpp"
#include "base/tensor_ref.hpp"
#include "base/wide.hpp"
#include "runtime/arena.hpp"

namespace redpoll::vulkan {

BufferPtr Resources::allocate(int64_t bytes, plugin::Memory memory) const {
  const MemoryBudget::Lasting lasting;
  return std::make_shared<Buffer>(gpu_, memory_, bytes, memory);
}

BufferPtr Resources::upload(const Tensor& constant, DType dtype) const {
  constexpr int64_t kElementsAtOnce = 4 << 20;
  const TensorRef source(constant);
  const auto size = static_cast<int64_t>(size_of(dtype));
  BufferPtr target = allocate(padded_bytes(source.count() * size));
  if (source.count() == 0) return target;
  const BufferPtr staging = allocate(std::min(source.count(), kElementsAtOnce) * size, plugin::Memory::kUpload);
  for (int64_t first = 0; first < source.count(); first += kElementsAtOnce) {
    const int64_t count = std::min(source.count() - first, kElementsAtOnce);
    convert_elements(source.dtype, source.address(first), dtype, staging->mapped(), count);
    run_now(std::array{copy_command(staging->range(0, count * size), target->range(first * size, count * size))});
  }
  return target;
}

void Resources::run_now(std::span<const plugin::Command> copies) const {
  Commands commands(gpu_, copies);
  commands.submit();
  commands.wait();
}

Workspace Resources::take_workspace(const Workspace::Sizes& sizes) {
  wait_for_abandoned();
  Workspace workspace;
  if (const std::lock_guard held(lock_); !idle_.empty()) {
    workspace = std::move(idle_.back());
    idle_.pop_back();
  }
  grow(workspace.arena, sizes.arena, plugin::Memory::kDevice);
  grow(workspace.upload, sizes.upload, plugin::Memory::kUpload);
  grow(workspace.download, sizes.download, plugin::Memory::kDownload);
  return workspace;
}

// Sizes that creep up should not need a new buffer on every run, but spare room must not be what runs out.
void Resources::grow(BufferPtr& buffer, int64_t bytes, plugin::Memory memory) const {
  if (buffer && buffer->bytes() >= bytes) return;
  const int64_t roomy = buffer ? buffer->bytes() + buffer->bytes() / 2 : kBindingAlignment;
  const bool can_spare = is_ample(roomy, memory_) && roomy <= gpu_->traits().memory / 32;
  buffer.reset();
  buffer = allocate(std::max({bytes, can_spare ? roomy : 0, kBindingAlignment}), memory);
}

void Resources::give_back(Workspace workspace) {
  const std::lock_guard held(lock_);
  idle_.push_back(std::move(workspace));
}

void Resources::run(const std::shared_ptr<Commands>& commands, std::vector<BufferPtr> in_use) {
  commands->submit();
  wait_or_abandon({std::move(in_use), commands});
}

void Resources::wait_or_abandon(Submission submission) {
  try {
    submission.commands->wait();
  } catch (...) {
    const std::lock_guard held(lock_);
    abandoned_.push_back(std::move(submission));
    throw;
  }
}

// The next submission would wait for them anyway, and their memory is then free for it.
void Resources::wait_for_abandoned() {
  for (std::unique_lock held(lock_); !abandoned_.empty(); held.lock()) {
    Submission left = std::move(abandoned_.back());
    abandoned_.pop_back();
    held.unlock();
    wait_or_abandon(std::move(left));
  }
}

}  // namespace redpoll::vulkan
