#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/lru_cache.hpp"
#include "ops/builder/deferred.hpp"
#include "runtime/dynamic_kernel.hpp"

namespace redpoll {

/// Runs a Deferred node: builds and plans its part of the graph for the ranks and values at hand, and keeps the few
/// plans that were used last.
class Specializer final : public DynamicKernel {
 public:
  Specializer(const Node& node, Target target);

  std::vector<Data> run(std::span<const Data> inputs) const override;

 private:
  struct Variant;

  std::string key_of(std::span<const Data> inputs) const;
  std::shared_ptr<const Variant> build(std::span<const Data> inputs) const;

  std::shared_ptr<const Deferred> op_;
  OriginPtr origin_;
  Target target_;
  int64_t model_bytes_;          // Each variant gets the allowance that loading had.
  std::vector<Value> declared_;  // What was known of each input at load.
  mutable LruCache variants_;
};

}  // namespace redpoll
