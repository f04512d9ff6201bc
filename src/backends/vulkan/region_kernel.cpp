#include "backends/vulkan/region_kernel.hpp"

#include <cstring>

namespace redpoll::vulkan {

// The task for one set of shapes. It records its commands again only when a buffer is another than the last time.
class RegionKernel::Run {
 public:
  Run(const RegionKernel& kernel, const Call& call)
      : kernel_(kernel),
        call_(call),
        plan_(*kernel.region_, kernel.pipelines_, call, kernel.resources_->gpu()->traits()),
        own_buffers_(kernel.buffers_) {
    for (int slot = 0; slot < std::ssize(slots()); ++slot) {
      if (slots()[slot].home == Home::kKept)
        own_buffers_[CommandPlan::kFirstSlot + slot] = kernel.resources_->allocate(padded_bytes(plan_.bytes_of(slot)));
    }
  }

  void execute() {
    Resources& resources = *kernel_.resources_;
    resources.gpu()->check_usable();
    std::unique_lock turn(kernel_.pages_->turn(), std::defer_lock);
    if (std::ranges::count(slots(), Home::kCache, &Region::Slot::home) > 0) turn.lock();
    Workspace workspace = resources.take_workspace(plan_.sizes());
    plan_.write_uploads(workspace.upload->mapped());
    submit(buffers_with(workspace));
    plan_.read_downloads(workspace.download->mapped());
    resources.give_back(std::move(workspace));
    const Run* const handle = this;
    std::memcpy(call_.outputs.back()->data, static_cast<const void*>(&handle), sizeof(void*));
  }

 private:
  using Home = Region::Slot::Home;

  const std::vector<Region::Slot>& slots() const { return kernel_.region_->slots; }

  std::vector<BufferPtr> buffers_with(const Workspace& workspace) const {
    std::vector<BufferPtr> buffers = own_buffers_;
    buffers[CommandPlan::kArena] = workspace.arena;
    buffers[CommandPlan::kUploads] = workspace.upload;
    buffers[CommandPlan::kDownloads] = workspace.download;
    for (BufferPtr* buffer = &buffers[CommandPlan::kFirstSlot]; const Region::Slot& slot : slots()) {
      if (slot.home == Home::kCache) *buffer = kernel_.pages_->buffer(slot.layer);
      if (slot.home == Home::kBorrowed) {
        const Run* owner = nullptr;
        std::memcpy(static_cast<void*>(&owner), call_.input(slot.input).data, sizeof(void*));
        *buffer = owner->own_buffers_[CommandPlan::kFirstSlot + slot.kept_slot];
      }
      ++buffer;
    }
    return buffers;
  }

  void submit(std::vector<BufferPtr> buffers) {
    Resources& resources = *kernel_.resources_;
    if (Recorder* recorder = Recorder::current()) {
      const auto timed = std::make_shared<Commands>(resources.gpu(), plan_.commands(buffers), true);
      resources.run(timed, std::move(buffers));
      return recorder->add_device_work(plan_.records(timed->end_times()));
    }
    std::vector<uint64_t> serials;
    serials.reserve(buffers.size());
    for (const BufferPtr& buffer : buffers) serials.push_back(buffer ? buffer->serial() : 0);
    if (serials != recorded_serials_) {
      commands_ = std::make_shared<Commands>(resources.gpu(), plan_.commands(buffers));
      recorded_serials_ = std::move(serials);
    }
    resources.run(commands_, std::move(buffers));
  }

  const RegionKernel& kernel_;
  const Call& call_;
  CommandPlan plan_;
  std::vector<BufferPtr> own_buffers_;
  std::shared_ptr<Commands> commands_;
  std::vector<uint64_t> recorded_serials_;
};

RegionKernel::RegionKernel(const Node& node, std::shared_ptr<Resources> resources, std::shared_ptr<PagePool> pages,
                           PackedWeights& packed)
    : region_(std::static_pointer_cast<const Region>(node.op)),
      resources_(std::move(resources)),
      pages_(std::move(pages)),
      buffers_(CommandPlan::kFirstSlot),
      is_uploaded_(node.inputs.size()) {
  for (const Region::Slot& slot : region_->slots) {
    buffers_.emplace_back();
    if (slot.home != Region::Slot::Home::kConstant) continue;
    const Value* constant = node.inputs[slot.input];
    std::shared_ptr<const void>& shared = packed[{{constant}, text("on the GPU as {}", name_of(slot.stored))}];
    if (!shared) shared = resources_->upload(constant->constant.value(), slot.stored);
    buffers_.back() = std::static_pointer_cast<const Buffer>(shared);
    is_uploaded_[slot.input] = true;
  }
  for (const Region::Step& step : region_->steps) {
    pipelines_.emplace_back();
    for (const Pass& pass : step.op->passes) pipelines_.back().push_back(compile(step, pass));
  }
}

plugin::Pipeline* RegionKernel::compile(const Region::Step& step, const Pass& pass) const {
  Watch::check();
  std::vector<int> constants(glsl::kFirstOwnId);
  const auto note_halves = [&](const Binding& binding, size_t number) {
    const std::optional<int> slot = step.slot_of(binding);
    if (slot && region_->slots[*slot].is_half) constants[glsl::kHalvesId] |= 1 << number;
  };
  note_halves(pass.target, glsl::kResultBinding);
  for (size_t number = glsl::kFirstOwnBinding; const Binding& binding : step.op->bindings(pass))
    note_halves(binding, number++);
  constants[glsl::kQuadsId] = pass.has_quads ? 1 : 0;
  if (step.op->has_chain(pass)) step.op->chain.value().specialize(constants);
  constants.insert(constants.end(), pass.constants.begin(), pass.constants.end());
  return resources_->gpu()->compile(pass.shader, constants);
}

Task RegionKernel::prepare(const Call& call) const {
  return {[run = std::make_shared<Run>(*this, call)](std::byte*) { run->execute(); }, 0, "submission"};
}

}  // namespace redpoll::vulkan
