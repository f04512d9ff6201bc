#pragma once

#include <map>
#include <memory>

#include "ops/builder/builder.hpp"

namespace redpoll {

/// A graph that runs inside a node of another. It has symbols of its own, which its inputs bind.
class Body {
 public:
  Body(const MemoryBudget& memory, OriginPtr origin) : builder_(*graph_, memory) {
    builder_.set_origin(std::move(origin));
  }

  Builder& builder() { return builder_; }
  const std::shared_ptr<Graph>& graph() const { return graph_; }

  /// A value of the outer graph as the body sees it: the same constant, or else a new input. Each distinct outer Dim
  /// becomes one symbol, so extents that were known to agree still are.
  Value* capture(const Value& outer);

  /// A new input, whose symbolic extents are unrelated to any others.
  Value* parameter(Type type);

 private:
  Shape translate(Shape outer);

  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Builder builder_;
  std::map<Dim, Dim, DimOrder> symbols_;
};

}  // namespace redpoll
