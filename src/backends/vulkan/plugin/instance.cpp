// Finding the devices, and what each can do.
#include <algorithm>
#include <memory>

#include "backends/vulkan/plugin/vulkan.hpp"
#include "backends/vulkan/shader_types.hpp"

namespace redpoll::vulkan::plugin {
namespace {

// Shaders count bytes in an int.
constexpr std::int64_t kMaxAddressedBytes = INT32_MAX - 1024;
// Beyond this, Mesa's software driver leaves a loop without a word.
constexpr std::int64_t kSoftwareTrips = 65535;

DeviceTraits::Kind kind_of(VkPhysicalDeviceType type) {
  using enum DeviceTraits::Kind;
  if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return kDiscrete;
  if (type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) return kIntegrated;
  return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? kSoftware : kVirtual;
}

bool choose_queue(PhysicalDevice& device) {
  std::uint32_t count = 0;
  vkGetPhysicalDeviceQueueFamilyProperties(device.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vkGetPhysicalDeviceQueueFamilyProperties(device.handle, &count, families.data());
  const auto family = std::ranges::find_if(
      families, [](const VkQueueFamilyProperties& each) { return (each.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0; });
  if (family == families.end()) return false;
  device.queue_family = family - families.begin();
  device.timestamp_bits = family->timestampValidBits;
  return true;
}

// Of the limits, only that on storage buffers can be lower than the shaders need.
Adapter describe(PhysicalDevice& device) {
  vkGetPhysicalDeviceProperties(device.handle, &device.properties);
  const VkPhysicalDeviceLimits& limits = device.properties.limits;
  Adapter adapter{device.properties.deviceName, nullptr, {kind_of(device.properties.deviceType)}};
  if (device.properties.apiVersion < kVulkanVersion) {
    adapter.lack = "its driver is older than Vulkan 1.1";
  } else if (!choose_queue(device)) {
    adapter.lack = "it has no compute queue";
  } else if (limits.maxPerStageDescriptorStorageBuffers < glsl::kBindings - 1) {
    adapter.lack = "its shaders can read too few buffers";
  }
  if (adapter.lack != nullptr) return adapter;

  VkPhysicalDeviceMaintenance3Properties sizes{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes};
  vkGetPhysicalDeviceProperties2(device.handle, &properties);
  VkPhysicalDevice16BitStorageFeatures storage{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &storage};
  vkGetPhysicalDeviceFeatures2(device.handle, &features);
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(device.handle, &memory);

  DeviceTraits& traits = adapter.traits;
  for (std::uint32_t i = 0; i < memory.memoryHeapCount; ++i) {
    if ((memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0)
      traits.memory = std::max<std::int64_t>(traits.memory, memory.memoryHeaps[i].size);
  }
  traits.max_buffer_bytes = std::min<std::uint64_t>(sizes.maxMemoryAllocationSize, INT64_MAX);
  traits.max_binding_bytes = std::min<std::int64_t>(limits.maxStorageBufferRange, kMaxAddressedBytes);
  traits.max_trips = std::string_view(adapter.name).starts_with("llvmpipe") ? kSoftwareTrips : INT32_MAX;
  traits.stores_halves = storage.storageBuffer16BitAccess == VK_TRUE;
  return adapter;
}

const Instance* create_instance() {
  if (volkInitialize() != VK_SUCCESS)
    throw Failure(Status::kFailed, "the Vulkan loader is missing: it is libvulkan.so.1, or vulkan-1.dll on Windows");
  if (volkGetInstanceVersion() < kVulkanVersion)
    throw Failure(Status::kFailed, "the Vulkan loader is older than Vulkan 1.1");
  auto instance = std::make_unique<Instance>();
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Redpoll", .apiVersion = kVulkanVersion};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  const VkResult result = vkCreateInstance(&info, nullptr, &instance->handle);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) throw Failure(Status::kFailed, "no Vulkan driver is installed");
  check(result, "vkCreateInstance");
  volkLoadInstance(instance->handle);

  // The loader reports an error if no driver finds any hardware.
  std::uint32_t count = 0;
  if (vkEnumeratePhysicalDevices(instance->handle, &count, nullptr) < 0) count = 0;
  std::vector<VkPhysicalDevice> handles(count);
  if (count > 0)
    check(vkEnumeratePhysicalDevices(instance->handle, &count, handles.data()), "vkEnumeratePhysicalDevices");
  for (std::uint32_t i = 0; i < count; ++i) instance->devices.push_back({handles[i]});
  for (PhysicalDevice& device : instance->devices) instance->adapters.push_back(describe(device));
  return instance.release();
}

}  // namespace

void check(VkResult result, const char* function) {
  if (result >= 0) return;
  const bool lacks_memory = result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY ||
                            result == VK_ERROR_TOO_MANY_OBJECTS || result == VK_ERROR_MEMORY_MAP_FAILED;
  throw Failure(
      lacks_memory ? Status::kOutOfMemory : (result == VK_ERROR_DEVICE_LOST ? Status::kLost : Status::kFailed),
      std::string(function) + " gave Vulkan's error " + std::to_string(result));
}

const Instance& Instance::get() {
  static const Instance* const instance = create_instance();
  return *instance;
}

}  // namespace redpoll::vulkan::plugin
