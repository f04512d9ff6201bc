// Running a region.
#pragma once

#include "backends/vulkan/command_plan.hpp"
#include "backends/vulkan/page_pool.hpp"

namespace redpoll::vulkan {

/// It uploads the weights and makes every pipeline when it is created.
class RegionKernel final : public Kernel {
 public:
  RegionKernel(const Node& node, std::shared_ptr<Resources> resources, std::shared_ptr<PagePool> pages,
               PackedWeights& packed);

  Task prepare(const Call& call) const override;
  bool reads(size_t input) const override { return !is_uploaded_[input]; }

 private:
  class Run;

  plugin::Pipeline* compile(const Region::Step& step, const Pass& pass) const;

  std::shared_ptr<const Region> region_;
  std::shared_ptr<Resources> resources_;
  std::shared_ptr<PagePool> pages_;
  std::vector<BufferPtr> buffers_;  // By CommandPlan's numbers. Here are those of the constants.
  std::vector<bool> is_uploaded_;
  CommandPlan::Pipelines pipelines_;
};

}  // namespace redpoll::vulkan
