#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/backend.hpp"

namespace redpoll {

/// Runs a node that allocates its own results: a DynamicOperator with the plans of its bodies, or a Deferred node.
class DynamicKernel {
 public:
  virtual ~DynamicKernel() = default;

  /// Errors name the node at fault, which may be one inside a body.
  virtual std::vector<Data> run(std::span<const Data> inputs) const = 0;
};

/// Null for any other node.
std::unique_ptr<DynamicKernel> create_dynamic_kernel(const Node& node, const Target& target);

}  // namespace redpoll
