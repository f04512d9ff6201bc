// The backend for GPUs. It runs what has shaders as regions, and leaves the rest of a graph to the host's backend.
#pragma once

#include "backends/vulkan/page_pool.hpp"
#include "runtime/backend.hpp"

namespace redpoll::vulkan {

class VulkanBackend final : public Backend {
 public:
  VulkanBackend(std::shared_ptr<const Gpu> gpu, std::shared_ptr<const Backend> host, const MemoryBudget& memory,
                bool stores_halves);

  void rewrite(Graph& graph) const override;
  std::unique_ptr<Kernel> create(const Node& node, PackedWeights& packed) const override;
  PageStore* page_store() const override { return pages_->has_layers() ? pages_.get() : nullptr; }
  /// The host's, for the steps that run there.
  Roofline roofline() const override { return host_->roofline(); }

 private:
  void lower(Graph& graph) const;
  void rewrite_for_host(Graph& graph) const;

  std::shared_ptr<const Backend> host_;
  MemoryBudget memory_;
  std::shared_ptr<Resources> resources_;
  std::shared_ptr<PagePool> pages_;
};

}  // namespace redpoll::vulkan
