#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace redpoll::vulkan::plugin {

struct Spirv {
  std::string_view name;  ///< Of the file in shaders/, without ".comp".
  std::span<const std::uint32_t> code;
  std::span<const std::uint32_t> code_with_halves;
};

/// The build writes this from what glslc makes.
std::span<const Spirv> compiled_shaders();

}  // namespace redpoll::vulkan::plugin
