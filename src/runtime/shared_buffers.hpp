// Buffers for results that are also the memory of inputs, as when a caller binds one cache as both past and present.
#pragma once

#include <span>
#include <vector>

#include "runtime/program.hpp"

namespace redpoll {

bool overlap(const Tensor& x, const Tensor& y);

/// Keeps a run from writing over an input that it has yet to read.
class SharedBuffers {
 public:
  SharedBuffers(const Program& program, std::span<const Data> inputs, std::span<const Tensor* const> buffers);

  /// For each output, the buffer that the run may write into, or null. One that overlaps an input is withheld, unless
  /// it is the very input that its result updates in place.
  std::span<const Tensor* const> usable() const { return usable_; }

  /// Copies whatever a result shares with a withheld buffer, so that those can then be filled in any order.
  void separate(std::span<Data> results, const MemoryBudget& memory) const;

 private:
  std::vector<const Tensor*> usable_;
  std::vector<const Tensor*> withheld_;
};

}  // namespace redpoll
