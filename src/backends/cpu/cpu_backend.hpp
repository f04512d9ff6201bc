#pragma once

#include "backends/cpu/context.hpp"
#include "base/lru_cache.hpp"
#include "runtime/backend.hpp"

namespace redpoll::cpu {

/// Runs float32 and quantized operators on SIMD kernels and a thread pool, and moves data of every type.
class CpuBackend final : public Backend {
 public:
  /// `uses_bfloats` needs `multiplies_bfloats(isa)`, or the portable kernels, which only imitate it.
  CpuBackend(Isa isa, Threads threads, MemoryBudget memory, bool uses_bfloats = false,
             bool pairs_products = has_separate_adders())
      : context_{microkernels_for(isa), threads, std::move(memory), uses_bfloats, pairs_products} {}

  void rewrite(Graph& graph) const override;
  std::unique_ptr<Kernel> create(const Node& node, PackedWeights& packed) const override;
  Roofline roofline() const override;

 private:
  Context context_;
  mutable LruCache roofline_{1};
};

}  // namespace redpoll::cpu
