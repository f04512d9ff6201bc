#pragma once

#include <set>

#include "base/function_ref.hpp"
#include "ops/builder/builder.hpp"

namespace redpoll {

/// Lowers a graph's operators in turn. It goes on past those that need what Redpoll lacks, so one error lists it all.
class GraphLowering {
 public:
  explicit GraphLowering(Builder& b) : b_(b) {}

  /// The results of `lowering`, padded to `outputs` with values of unknown type. Errors name the origin.
  Values add(Origin origin, size_t outputs, FunctionRef<Values()> lowering);

  /// Throws UnsupportedError if anything was missing.
  void finish() const;

 private:
  Builder& b_;
  std::set<std::string> missing_;
};

}  // namespace redpoll
