// Work for each entry of the CPU backend's list of kernels, at the sizes of well-known networks.
// The benchmarks time it, and a test holds it against the plain evaluation.
#pragma once

#include <functional>

#include "ops/builder/builder.hpp"

namespace redpoll::bench {

struct KernelCase {
  std::string_view kernel;  ///< Its name in the list.
  std::string name;
  std::vector<int64_t> input;  ///< Axis 1 can have any extent.
  std::function<Value*(Builder&, Value*)> build;
  DType dtype = DType::kFloat32;
};

std::vector<KernelCase> cases_for(std::string_view kernel);

}  // namespace redpoll::bench
