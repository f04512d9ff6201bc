#pragma once

#include "import/tflite/operation.hpp"

namespace redpoll::tflite {

/// For an operator that the caller's own computes.
Values lower_custom(Builder& b, Operation& n);

}  // namespace redpoll::tflite
