#pragma once

#include <optional>

#include "onnxruntime/api.hpp"

namespace redpoll::ort {

struct OrtThreadingOptions {
  int threads = 0;
};

/// A process has one. The call that makes it decides its options, and later calls only add a reference.
struct OrtEnv {
  std::optional<OrtThreadingOptions> global_pool;
  int references = 0;
};

}  // namespace redpoll::ort
