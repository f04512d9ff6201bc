// Where a model runs, and how exactly. docs/gpu.md has more.
#pragma once

#include <redpoll/export.h>

#include <cstddef>
#include <string>
#include <vector>

namespace redpoll {

/// How a model's float32 arithmetic is done.
enum class Precision {
  kFloat32,
  kBFloat16,  ///< Products may round their operands to bfloat16, on a processor that multiplies those faster.
  kFloat16,   ///< A GPU stores weights and intermediate results as float16, and adds up in float32.
};

struct DeviceInfo {
  std::string name;  ///< The `device` option that chooses it: "cpu", or "gpu:" and the name that its driver gives.
  std::string kind;  ///< "cpu", "discrete", "integrated", "virtual" or "software".
  std::size_t memory = 0;  ///< In bytes.
};

/// The CPU, and then each Vulkan device that Redpoll can use, the likeliest to be fast first.
REDPOLL_API std::vector<DeviceInfo> devices();

}  // namespace redpoll
