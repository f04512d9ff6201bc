#pragma once

#include <redpoll/redpoll.hpp>

#include "ops/builder/builder.hpp"

namespace redpoll {

/// One node's use of an operator that the caller supplies.
struct CustomNode {
  std::shared_ptr<const CustomOperator> op;
  AttributeMap attributes;
};

/// Gives the first `output_count` results. An input is null where the node leaves it out. `quantizations` is empty, or
/// has an entry for each input, which may be null.
Values custom(Builder& b, std::shared_ptr<const CustomNode> node, const Values& inputs, size_t output_count,
              std::span<const Quantization* const> quantizations = {});

}  // namespace redpoll
