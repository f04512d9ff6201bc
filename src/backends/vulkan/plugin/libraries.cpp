// The code of the two libraries, which come as headers.
#define VOLK_IMPLEMENTATION
#define VMA_IMPLEMENTATION
#include "backends/vulkan/plugin/allocator.hpp"
