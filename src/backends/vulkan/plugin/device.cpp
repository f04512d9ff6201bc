#include "backends/vulkan/plugin/device.hpp"

#include <algorithm>
#include <array>

#include "backends/vulkan/plugin/spirv.hpp"
#include "backends/vulkan/shader_types.hpp"

namespace redpoll::vulkan::plugin {
namespace {

VkDevice create_device(const PhysicalDevice& physical, bool stores_halves) {
  const float priority = 0.5F;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = physical.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkPhysicalDevice16BitStorageFeatures storage{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES,
                                                     .storageBuffer16BitAccess = stores_halves ? VK_TRUE : VK_FALSE};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &storage,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue};
  VkDevice device = VK_NULL_HANDLE;
  check(vkCreateDevice(physical.handle, &info, nullptr, &device), "vkCreateDevice");
  return device;
}

VmaAllocator create_allocator(const PhysicalDevice& physical, VkDevice device) {
  // A quarter of the library's default, since a process that runs one small model should hold little.
  constexpr VkDeviceSize kBlockBytes = 64 << 20;
  const VmaVulkanFunctions functions{vkGetInstanceProcAddr, vkGetDeviceProcAddr};
  const VmaAllocatorCreateInfo info{.physicalDevice = physical.handle,
                                    .device = device,
                                    .preferredLargeHeapBlockSize = kBlockBytes,
                                    .pVulkanFunctions = &functions,
                                    .instance = Instance::get().handle,
                                    .vulkanApiVersion = kVulkanVersion};
  VmaAllocator allocator = nullptr;
  check(vmaCreateAllocator(&info, &allocator), "vmaCreateAllocator");
  return allocator;
}

std::span<const std::uint32_t> code_of(const std::string& shader, bool has_halves) {
  const auto found = std::ranges::find(compiled_shaders(), shader, &Spirv::name);
  if (found == compiled_shaders().end()) throw Failure(Status::kFailed, "the plugin has no shader '" + shader + "'");
  return has_halves ? found->code_with_halves : found->code;
}

}  // namespace

Device::Device(std::size_t adapter)
    : physical(Instance::get().devices.at(adapter)),
      handle(create_device(physical, Instance::get().adapters[adapter].traits.stores_halves),
             [](VkDevice device) { vkDestroyDevice(device, nullptr); }),
      allocator(create_allocator(physical, handle.get()), [](VmaAllocator own) { vmaDestroyAllocator(own); }),
      set_layout(handle.get(), vkDestroyDescriptorSetLayout),
      pipeline_layout(handle.get(), vkDestroyPipelineLayout) {
  vkGetDeviceQueue(handle.get(), physical.queue_family, 0, &queue_);
  std::array<VkDescriptorSetLayoutBinding, glsl::kBindings> bindings{};
  for (std::uint32_t i = 0; i < bindings.size(); ++i) {
    bindings[i] = {i, i == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                   VK_SHADER_STAGE_COMPUTE_BIT};
  }
  const VkDescriptorSetLayoutCreateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                            .bindingCount = bindings.size(),
                                            .pBindings = bindings.data()};
  check(vkCreateDescriptorSetLayout(handle.get(), &set, nullptr, set_layout.address()), "vkCreateDescriptorSetLayout");
  const VkPipelineLayoutCreateInfo layout{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = set_layout.address()};
  check(vkCreatePipelineLayout(handle.get(), &layout, nullptr, pipeline_layout.address()), "vkCreatePipelineLayout");
}

Pipeline& Device::pipeline(const std::string& shader, std::span<const std::int32_t> constants) {
  const std::lock_guard lock(pipelines_lock_);
  std::unique_ptr<Pipeline>& cached = pipelines_[{shader, {constants.begin(), constants.end()}}];
  if (cached) return *cached;

  const std::span code = code_of(shader, constants[glsl::kHalvesId] != 0);
  const VkShaderModuleCreateInfo source{
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size_bytes(), .pCode = code.data()};
  Owned<VkShaderModule> module(handle.get(), vkDestroyShaderModule);
  check(vkCreateShaderModule(handle.get(), &source, nullptr, module.address()), "vkCreateShaderModule");

  constexpr std::uint32_t kBytes = sizeof(std::int32_t);
  std::vector<VkSpecializationMapEntry> entries;
  for (std::uint32_t id = 0; id < constants.size(); ++id) entries.push_back({id, id * kBytes, kBytes});
  const VkSpecializationInfo specialization{static_cast<std::uint32_t>(entries.size()), entries.data(),
                                            constants.size_bytes(), constants.data()};
  const VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                         .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                   .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                   .module = module,
                                                   .pName = "main",
                                                   .pSpecializationInfo = &specialization},
                                         .layout = pipeline_layout};
  auto made = std::make_unique<Pipeline>(handle.get(), vkDestroyPipeline);
  check(vkCreateComputePipelines(handle.get(), VK_NULL_HANDLE, 1, &info, nullptr, made->address()),
        "vkCreateComputePipelines");
  return *(cached = std::move(made));
}

void Device::submit(VkCommandBuffer commands, VkFence fence) {
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  const std::lock_guard lock(queue_lock_);
  check(vkQueueSubmit(queue_, 1, &info, fence), "vkQueueSubmit");
}

Buffer::Buffer(Device& owner, std::int64_t bytes, Memory memory, VkBufferUsageFlags more_uses) : device(owner) {
  VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                          .size = static_cast<VkDeviceSize>(bytes),
                          .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT | more_uses};
  VmaAllocationCreateInfo wish{.usage = VMA_MEMORY_USAGE_AUTO};
  if (memory == Memory::kDevice) {
    info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
    wish.requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;  // Or weights would spill to where they are read slowly.
  } else {
    wish.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT |
                 (memory == Memory::kUpload ? VMA_ALLOCATION_CREATE_HOST_ACCESS_SEQUENTIAL_WRITE_BIT
                                            : VMA_ALLOCATION_CREATE_HOST_ACCESS_RANDOM_BIT);
    wish.requiredFlags = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  }
  VmaAllocationInfo made{};
  check(vmaCreateBuffer(device.allocator.get(), &info, &wish, &handle, &allocation, &made), "vmaCreateBuffer");
  mapped = made.pMappedData;
}

}  // namespace redpoll::vulkan::plugin
