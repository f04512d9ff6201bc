// Vulkan, through volk, which loads it when it is first asked for.
#pragma once

#include <volk.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "backends/vulkan/plugin_api.hpp"

namespace redpoll::vulkan::plugin {

inline constexpr std::uint32_t kVulkanVersion = VK_API_VERSION_1_1;

struct Failure : std::runtime_error {
  Failure(Status how, const std::string& message) : std::runtime_error(message), status(how) {}

  Status status;
};

/// Throws Failure for an error.
void check(VkResult result, const char* function);

struct PhysicalDevice {
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties;
  std::uint32_t queue_family;
  std::uint32_t timestamp_bits;
};

/// It lives as long as the process, since drivers are unloaded at its end in no known order.
struct Instance {
  /// Throws Failure if there is no loader or no driver.
  static const Instance& get();

  VkInstance handle = VK_NULL_HANDLE;
  std::vector<PhysicalDevice> devices;
  std::vector<Adapter> adapters;  ///< One for each of those.
};

}  // namespace redpoll::vulkan::plugin
