// Dividing a graph between the host and a device.
#pragma once

#include "base/function_ref.hpp"
#include "ir/graph.hpp"

namespace redpoll {

/// Reorders the nodes so that the device's form as few unbroken runs as can be, and returns those runs in order.
/// `is_on_device` is asked once of each node, in their first order.
std::vector<std::vector<Node*>> partition(Graph& graph, FunctionRef<bool(const Node&)> is_on_device);

}  // namespace redpoll
