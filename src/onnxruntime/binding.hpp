#pragma once

#include "onnxruntime/request.hpp"

namespace redpoll::ort {

/// Inputs and outputs in the order in which their names were first bound.
struct OrtIoBinding {
  struct Bound {
    std::string name;
    OrtValue value;
    bool is_allocated_by_runs = false;
  };

  std::shared_ptr<const LoadedModel> model;
  std::vector<Bound> inputs;
  mutable std::vector<Bound> outputs;  ///< RunWithBinding takes a constant.
};

}  // namespace redpoll::ort
