// The constants and the parameters of the shaders, as C++.
#pragma once

namespace redpoll::vulkan::glsl {

template <class T>
struct alignas(16) Four {
  T& operator[](int index) { return components[index]; }

  T components[4];
};

using ivec4 = Four<int>;
using vec4 = Four<float>;

#include "backends/vulkan/shaders/shared.h"

}  // namespace redpoll::vulkan::glsl
