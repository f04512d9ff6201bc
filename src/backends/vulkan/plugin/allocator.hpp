// The Vulkan Memory Allocator, which divides a few large blocks of a device's memory among many buffers.
#pragma once

#include "backends/vulkan/plugin/vulkan.hpp"

#define VMA_VULKAN_VERSION 1001000
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_STATS_STRING_ENABLED 0
#include <vk_mem_alloc.h>
