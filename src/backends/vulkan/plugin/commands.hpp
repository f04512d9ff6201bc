#pragma once

#include <optional>

#include "backends/vulkan/plugin/device.hpp"

namespace redpoll::vulkan::plugin {

/// A command buffer that is recorded once, and can then be submitted many times. See Api.
struct Commands {
  Commands(Device& device, std::span<const Command> commands, bool is_timed);

  void submit();
  /// Returns whether they have ended.
  bool wait(std::int64_t nanoseconds);
  void end_times(double* seconds) const;

 private:
  std::vector<VkDescriptorSet> describe(std::span<const Command> commands);
  void record(std::span<const Command> commands, std::span<const VkDescriptorSet> sets);
  void barrier(VkPipelineStageFlags next_stages, VkAccessFlags next_access) const;

  Device& device_;
  std::uint32_t count_;
  std::optional<Buffer> parameters_;
  Owned<VkDescriptorPool> descriptors_;
  Owned<VkQueryPool> timestamps_;
  Owned<VkFence> fence_;
  Owned<VkCommandPool> pool_;  // Its own, so that threads can record at once.
  VkCommandBuffer buffer_ = VK_NULL_HANDLE;
};

}  // namespace redpoll::vulkan::plugin
