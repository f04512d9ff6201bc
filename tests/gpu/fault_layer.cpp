// A Vulkan layer for tests. It counts some calls, and does what the words in REDPOLL_FAULTS say at the time of each.
// It serves one instance, and devices of one driver.
#include <vulkan/vk_layer.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <string_view>

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define NEXT(name) reinterpret_cast<PFN_##name>(next_functions.at(#name))
#define HOOK(name, ...) \
  { #name, reinterpret_cast < PFN_vkVoidFunction>(static_cast <PFN_##name>(__VA_ARGS__)) }

namespace {

using Functions = std::map<std::string_view, PFN_vkVoidFunction>;

PFN_vkGetInstanceProcAddr next_instance_function;
PFN_vkGetDeviceProcAddr next_device_function;
Functions next_functions;
std::atomic<long> submissions;
std::atomic<long> pipelines;
std::atomic<long> copied_bytes;

bool has(std::string_view fault) {
  const char* faults = std::getenv("REDPOLL_FAULTS");
  return faults != nullptr && std::string_view(faults).find(fault) != std::string_view::npos;
}

void disguise(VkPhysicalDeviceProperties& properties) {
  if (has("discrete")) properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  VkPhysicalDeviceLimits& limits = properties.limits;
  if (has("few_buffers")) limits.maxPerStageDescriptorStorageBuffers = 4;
  if (has("least_limits")) {
    limits.maxComputeSharedMemorySize = limits.maxUniformBufferRange = 16384;
    limits.maxComputeWorkGroupInvocations = limits.maxComputeWorkGroupSize[0] = 128;
    std::ranges::fill(limits.maxComputeWorkGroupCount, 65535);
    limits.minStorageBufferOffsetAlignment = limits.minUniformBufferOffsetAlignment = 256;
    limits.maxStorageBufferRange = 1 << 27;
  }
  if (has("small_bindings")) limits.maxStorageBufferRange = 1 << 20;
}

// The loader's link to the next layer, which this one takes off the list.
template <class Info>
auto* take_link(const void* chain, VkStructureType type) {
  auto* info = static_cast<Info*>(const_cast<void*>(chain));
  while (info->sType != type || info->function != VK_LAYER_LINK_INFO)
    info = static_cast<Info*>(const_cast<void*>(info->pNext));
  auto* link = info->u.pLayerInfo;
  info->u.pLayerInfo = link->pNext;
  return link;
}

const Functions& device_hooks() {
  static const Functions hooks{
      HOOK(vkAllocateMemory,
           [](auto... all) {
             return has("no_memory") ? VK_ERROR_OUT_OF_DEVICE_MEMORY : NEXT(vkAllocateMemory)(all...);
           }),
      HOOK(vkQueueSubmit,
           [](auto... all) {
             ++submissions;
             return has("lost") ? VK_ERROR_DEVICE_LOST : NEXT(vkQueueSubmit)(all...);
           }),
      HOOK(vkCreateComputePipelines,
           [](auto... all) {
             ++pipelines;
             return NEXT(vkCreateComputePipelines)(all...);
           }),
      HOOK(vkCmdCopyBuffer,
           [](VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy* copies) {
             for (uint32_t i = 0; i < count; ++i) copied_bytes += static_cast<long>(copies[i].size);
             NEXT(vkCmdCopyBuffer)(commands, from, to, count, copies);
           }),
      HOOK(vkCmdPipelineBarrier,
           [](auto... all) {
             if (!has("no_barriers")) NEXT(vkCmdPipelineBarrier)(all...);
           }),
  };
  return hooks;
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* device) {
  next_device_function = take_link<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)
                             ->pfnNextGetDeviceProcAddr;
  const VkResult result = NEXT(vkCreateDevice)(physical, info, allocator, device);
  if (result != VK_SUCCESS) return result;
  for (const auto& [name, hook] : device_hooks())
    next_functions[name] = next_device_function(*device, std::string(name).c_str());
  return result;
}

void hide_halves(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* features) {
  NEXT(vkGetPhysicalDeviceFeatures2)(device, features);
  for (auto* part = static_cast<VkBaseOutStructure*>(features->pNext); part != nullptr; part = part->pNext) {
    if (has("no_halves") && part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES)
      reinterpret_cast<VkPhysicalDevice16BitStorageFeatures*>(part)->storageBuffer16BitAccess = VK_FALSE;
  }
}

const Functions& instance_hooks() {
  static const Functions hooks{
      HOOK(vkCreateDevice, create_device),
      HOOK(vkGetPhysicalDeviceFeatures2, hide_halves),
      HOOK(vkGetPhysicalDeviceProperties,
           [](VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
             NEXT(vkGetPhysicalDeviceProperties)(device, properties);
             disguise(*properties);
           }),
      HOOK(vkGetPhysicalDeviceProperties2,
           [](VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
             NEXT(vkGetPhysicalDeviceProperties2)(device, properties);
             disguise(properties->properties);
           }),
  };
  return hooks;
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkInstance* instance) {
  next_instance_function =
      take_link<VkLayerInstanceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
          ->pfnNextGetInstanceProcAddr;
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(next_instance_function(nullptr, "vkCreateInstance"));
  const VkResult result = create(info, allocator, instance);
  if (result != VK_SUCCESS) return result;
  for (const auto& [name, hook] : instance_hooks())
    next_functions[name] = next_instance_function(*instance, std::string(name).c_str());
  return result;
}

}  // namespace

EXPORTED PFN_vkVoidFunction redpoll_device_function(VkDevice device, const char* name) {
  if (std::strcmp(name, "vkGetDeviceProcAddr") == 0)
    return reinterpret_cast<PFN_vkVoidFunction>(redpoll_device_function);
  return device_hooks().contains(name) ? device_hooks().at(name) : next_device_function(device, name);
}

EXPORTED PFN_vkVoidFunction redpoll_instance_function(VkInstance instance, const char* name) {
  if (std::strcmp(name, "vkCreateInstance") == 0) return reinterpret_cast<PFN_vkVoidFunction>(create_instance);
  if (std::strcmp(name, "vkGetInstanceProcAddr") == 0)
    return reinterpret_cast<PFN_vkVoidFunction>(redpoll_instance_function);
  if (std::strcmp(name, "vkGetDeviceProcAddr") == 0)
    return reinterpret_cast<PFN_vkVoidFunction>(redpoll_device_function);
  if (instance_hooks().contains(name)) return instance_hooks().at(name);
  if (device_hooks().contains(name)) return device_hooks().at(name);
  return next_instance_function != nullptr ? next_instance_function(instance, name) : nullptr;
}

// Each gives the number since it was last asked.
EXPORTED long redpoll_submissions() { return submissions.exchange(0); }
EXPORTED long redpoll_pipelines() { return pipelines.exchange(0); }
EXPORTED long redpoll_copied_bytes() { return copied_bytes.exchange(0); }
