#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// A rule of sink_transposes. An instance norm or a group norm of a channels-last image becomes GroupNorm, and takes in
/// the scales and biases that follow it.
Value* raise_group_norm(Builder& b, const Node& node);

}  // namespace redpoll
