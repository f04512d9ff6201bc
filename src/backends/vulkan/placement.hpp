// Which nodes run on the GPU.
#pragma once

#include "backends/vulkan/plugin_api.hpp"
#include "ir/graph.hpp"

namespace redpoll::vulkan {

/// Gives each node that stays on the host its Node::fallback.
void place(Graph& graph, const DeviceTraits& traits);

inline bool is_on_device(const Node& node) { return node.fallback.empty(); }

}  // namespace redpoll::vulkan
