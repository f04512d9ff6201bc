// What all the regions of one model share on its GPU.
#pragma once

#include <mutex>

#include "backends/vulkan/driver.hpp"

namespace redpoll::vulkan {

/// What a tensor of so many bytes takes. Shaders may read and write a little beyond its end.
inline int64_t padded_bytes(int64_t bytes) { return round_up(bytes, 16) + 16; }

/// The memory that one region needs while it runs. Regions and runs take turns with it, and it only grows.
struct Workspace {
  struct Sizes {
    int64_t arena = 0;
    int64_t upload = 0;
    int64_t download = 0;
  };

  BufferPtr arena;
  BufferPtr upload;
  BufferPtr download;
};

/// Any number of threads may use it.
class Resources {
 public:
  Resources(std::shared_ptr<const Gpu> gpu, MemoryBudget memory, bool stores_halves)
      : gpu_(std::move(gpu)), memory_(std::move(memory)), stores_halves_(stores_halves) {}

  const std::shared_ptr<const Gpu>& gpu() const { return gpu_; }
  /// Whether the precision is float16.
  bool stores_halves() const { return stores_halves_; }

  BufferPtr allocate(int64_t bytes, plugin::Memory memory = plugin::Memory::kDevice) const;

  /// A constant's elements, converted to `dtype`.
  BufferPtr upload(const Tensor& constant, DType dtype) const;

  /// Runs a few copies, and does not return or throw before they have ended.
  void run_now(std::span<const plugin::Command> copies) const;

  /// A run that fails need not give its workspace back.
  Workspace take_workspace(const Workspace::Sizes& sizes);
  void give_back(Workspace workspace);

  /// Submits the commands and waits for them. A device cannot be interrupted, so if the run is stopped first, they and
  /// all that is `in_use` are kept until they have ended.
  void run(const std::shared_ptr<Commands>& commands, std::vector<BufferPtr> in_use);

 private:
  struct Submission {
    std::vector<BufferPtr> in_use;
    std::shared_ptr<Commands> commands;  // It goes first, and waits as it does.
  };

  void wait_or_abandon(Submission submission);
  void wait_for_abandoned();
  void grow(BufferPtr& buffer, int64_t bytes, plugin::Memory memory) const;

  std::shared_ptr<const Gpu> gpu_;
  MemoryBudget memory_;
  bool stores_halves_;
  std::mutex lock_;
  std::vector<Workspace> idle_;
  std::vector<Submission> abandoned_;
};

}  // namespace redpoll::vulkan
