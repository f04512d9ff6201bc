#pragma once

#include "import/onnx/operation.hpp"

namespace redpoll::onnx {

/// For a node that the caller's own operator computes.
Values lower_custom(Builder& b, const Operation& n);

}  // namespace redpoll::onnx
