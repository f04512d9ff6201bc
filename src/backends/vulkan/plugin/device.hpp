// An open device, with its memory and its pipelines.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "backends/vulkan/plugin/allocator.hpp"

namespace redpoll::vulkan::plugin {

/// Owns a handle that a device made.
template <class Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned(VkDevice device, Destroy destroy) : device_(device), destroy_(destroy) {}
  ~Owned() {
    if (handle_ != VK_NULL_HANDLE) destroy_(device_, handle_, nullptr);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  operator Handle() const { return handle_; }
  Handle* address() { return &handle_; }

 private:
  VkDevice device_;
  Destroy destroy_;
  Handle handle_ = VK_NULL_HANDLE;
};

struct Pipeline : Owned<VkPipeline> {
  using Owned::Owned;
};

struct Device {
  explicit Device(std::size_t adapter);

  Pipeline& pipeline(const std::string& shader, std::span<const std::int32_t> constants);
  void submit(VkCommandBuffer commands, VkFence fence);

  const PhysicalDevice& physical;
  std::unique_ptr<VkDevice_T, void (*)(VkDevice)> handle;
  std::unique_ptr<VmaAllocator_T, void (*)(VmaAllocator)> allocator;
  Owned<VkDescriptorSetLayout> set_layout;  ///< All shaders have the same.
  Owned<VkPipelineLayout> pipeline_layout;

 private:
  std::mutex queue_lock_;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::mutex pipelines_lock_;
  std::map<std::pair<std::string, std::vector<std::int32_t>>, std::unique_ptr<Pipeline>> pipelines_;
};

/// What the host can reach stays mapped, and needs no flushing.
struct Buffer {
  Buffer(Device& owner, std::int64_t bytes, Memory memory, VkBufferUsageFlags more_uses = 0);
  ~Buffer() { vmaDestroyBuffer(device.allocator.get(), handle, allocation); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  Device& device;
  VkBuffer handle = VK_NULL_HANDLE;
  VmaAllocation allocation = nullptr;
  void* mapped = nullptr;
};

}  // namespace redpoll::vulkan::plugin
