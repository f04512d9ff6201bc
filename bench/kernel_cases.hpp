// Work for each entry of the CPU backend's list of kernels, at the sizes of well-known networks.
// The benchmarks time it, and a test holds it against the plain evaluation.
#pragma once

#include <functional>

#include "ops/builder/builder.hpp"
#include "ops/core/block_types.hpp"

namespace redpoll::bench {

struct KernelCase {
  std::string_view kernel;  ///< Its name in the list.
  std::string name;
  std::vector<int64_t> input;  ///< Axis 1 can have any extent.
  std::function<Value*(Builder&, Value*)> build;
  DType dtype = DType::kFloat32;
  std::optional<CacheLayer> cache;  ///< With one, axis 1 counts the new tokens of a sequence.
  int64_t past = 0;
};

/// The sequence that a case runs on, if it has a cache. Its past is zeros.
class CaseSequence {
 public:
  CaseSequence(const KernelCase& subject, int64_t tokens);

  Segments segments() const { return segments_; }

 private:
  PagedCache cache_;
  std::vector<Segment> segments_;
};

/// Rows of `k` random weights, as the bytes of their blocks. The largest in each block is between 1/4 and 4.
Tensor random_blocks(const BlockType& type, int64_t rows, int64_t k);

std::vector<KernelCase> cases_for(std::string_view kernel);

}  // namespace redpoll::bench
