#include "backends/vulkan/vulkan_backend.hpp"

#include "backends/vulkan/ops/families.hpp"
#include "backends/vulkan/placement.hpp"
#include "backends/vulkan/region_kernel.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::vulkan {

VulkanBackend::VulkanBackend(std::shared_ptr<const Gpu> gpu, std::shared_ptr<const Backend> host,
                             const MemoryBudget& memory, bool stores_halves)
    : host_(std::move(host)),
      memory_(memory),
      resources_(std::make_shared<Resources>(std::move(gpu), memory, stores_halves)),
      pages_(std::make_shared<PagePool>(resources_)) {}

void VulkanBackend::rewrite(Graph& graph) const {
  place(graph, resources_->gpu()->traits());
  lower(graph);
  form_regions(graph, *resources_);
  rewrite_for_host(graph);
}

// Data movement comes last, since the other shaders read through most of it.
void VulkanBackend::lower(Graph& graph) const {
  Lowering lowering{resources_->gpu()->traits(), *pages_};
  redpoll::rewrite(graph, memory_, [&](Builder& b, const Node& node) {
    return is_on_device(node) ? lower_transposed_attention(b, node, lowering) : nullptr;
  });
  for (const bool is_last : {false, true}) {
    redpoll::rewrite(graph, memory_, [&](Builder& b, const Node& node) {
      const Family* family = is_on_device(node) ? family_of(node) : nullptr;
      return family != nullptr && (family == &kMovement) == is_last ? family->lower(b, node, lowering) : nullptr;
    });
  }
}

// A node that the host's fusions make has the reason of the one that it is named after.
void VulkanBackend::rewrite_for_host(Graph& graph) const {
  std::map<OriginPtr, std::string_view> reasons;
  for (const Node& node : graph.nodes()) {
    std::string_view& reason = reasons[node.origin];
    if (reason.empty() || family_of(node) != &kMovement) reason = node.fallback;
  }
  host_->rewrite(graph);
  for (Node& node : graph.nodes()) {
    if (node.fallback.empty()) node.fallback = reasons[node.origin];
  }
}

std::unique_ptr<Kernel> VulkanBackend::create(const Node& node, PackedWeights& packed) const {
  if (node.as<Region>() == nullptr) return host_->create(node, packed);
  return std::make_unique<RegionKernel>(node, resources_, pages_, packed);
}

}  // namespace redpoll::vulkan
