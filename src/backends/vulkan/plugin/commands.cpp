#include "backends/vulkan/plugin/commands.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/vulkan/shader_types.hpp"
#include "base/arithmetic.hpp"

namespace redpoll::vulkan::plugin {
namespace {

static_assert(glsl::kFirstOwnBinding + Command::kMaxOperands == glsl::kBindings);

constexpr VkPipelineStageFlags kWorkStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kAccesses = kWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

// What every device allows along one axis.
constexpr int64_t kMaxGroupsInRow = 65535;

// Commands that touch nothing of each other's need no barrier between them, and the device may overlap them.
class Hazards {
 public:
  // Returns whether a barrier must come before it.
  bool add(const Command& command) {
    constexpr size_t kMostOverlapped = 64;  // It bounds the search.
    const bool must_wait = written_.size() == kMostOverlapped || meets(command.target, written_) ||
                           meets(command.target, read_) ||
                           std::ranges::any_of(command.operands, [&](const Range& x) { return meets(x, written_); });
    if (must_wait) {
      written_.clear();
      read_.clear();
    }
    written_.push_back(command.target);
    for (const Range& operand : command.operands) {
      if (operand.buffer != nullptr) read_.push_back(operand);
    }
    return must_wait;
  }

 private:
  static bool meets(const Range& x, const std::vector<Range>& others) {
    return std::ranges::any_of(others, [&](const Range& y) {
      return x.buffer == y.buffer && x.offset < y.offset + y.bytes && y.offset < x.offset + x.bytes;
    });
  }

  std::vector<Range> written_;
  std::vector<Range> read_;
};

VkDescriptorBufferInfo binding_of(const Range& range) {
  return {range.buffer->handle, static_cast<VkDeviceSize>(range.offset), static_cast<VkDeviceSize>(range.bytes)};
}

int64_t room_for_parameters(const Command& command) {
  return round_up(static_cast<int64_t>(command.parameter_bytes), kBindingAlignment);
}

}  // namespace

Commands::Commands(Device& device, std::span<const Command> commands, bool is_timed)
    : device_(device),
      count_(commands.size()),
      descriptors_(device.handle.get(), vkDestroyDescriptorPool),
      timestamps_(device.handle.get(), vkDestroyQueryPool),
      fence_(device.handle.get(), vkDestroyFence),
      pool_(device.handle.get(), vkDestroyCommandPool) {
  VkDevice handle = device.handle.get();
  const VkFenceCreateInfo fence{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  check(vkCreateFence(handle, &fence, nullptr, fence_.address()), "vkCreateFence");
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .queueFamilyIndex = device.physical.queue_family};
  check(vkCreateCommandPool(handle, &pool, nullptr, pool_.address()), "vkCreateCommandPool");
  const VkCommandBufferAllocateInfo buffer{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(handle, &buffer, &buffer_), "vkAllocateCommandBuffers");
  if (is_timed && device.physical.timestamp_bits > 0) {
    const VkQueryPoolCreateInfo queries{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                        .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                        .queryCount = count_ + 1};
    check(vkCreateQueryPool(handle, &queries, nullptr, timestamps_.address()), "vkCreateQueryPool");
  }
  record(commands, describe(commands));
}

// A descriptor set for each dispatch.
std::vector<VkDescriptorSet> Commands::describe(std::span<const Command> commands) {
  std::uint32_t count = 0;
  int64_t bytes = 0;
  for (const Command& command : commands) {
    count += command.pipeline != nullptr ? 1 : 0;
    bytes += room_for_parameters(command);
  }
  if (count == 0) return {};
  parameters_.emplace(device_, bytes, Memory::kUpload,
                      VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);

  VkDevice handle = device_.handle.get();
  const std::array sizes{VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count},
                         VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * (glsl::kBindings - 1)}};
  const VkDescriptorPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                        .maxSets = count,
                                        .poolSizeCount = sizes.size(),
                                        .pPoolSizes = sizes.data()};
  check(vkCreateDescriptorPool(handle, &pool, nullptr, descriptors_.address()), "vkCreateDescriptorPool");
  const std::vector<VkDescriptorSetLayout> layouts(count, device_.set_layout);
  const VkDescriptorSetAllocateInfo allocation{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, descriptors_,
                                               count, layouts.data()};
  std::vector<VkDescriptorSet> sets(count);
  check(vkAllocateDescriptorSets(handle, &allocation, sets.data()), "vkAllocateDescriptorSets");

  auto set = sets.begin();
  int64_t offset = 0;
  for (const Command& command : commands) {
    if (command.pipeline == nullptr) continue;
    std::memcpy(static_cast<std::byte*>(parameters_->mapped) + offset, command.parameters, command.parameter_bytes);
    // Even a binding that is never read must be valid, so the parameters stand in for those.
    std::array<VkDescriptorBufferInfo, glsl::kBindings> bindings;
    bindings.fill(binding_of({&*parameters_, offset, room_for_parameters(command)}));
    bindings[glsl::kResultBinding] = binding_of(command.target);
    for (int i = 0; i < Command::kMaxOperands; ++i) {
      if (command.operands[i].buffer != nullptr) bindings[glsl::kFirstOwnBinding + i] = binding_of(command.operands[i]);
    }
    const auto write = [&](std::uint32_t first, std::uint32_t number, VkDescriptorType type) {
      return VkWriteDescriptorSet{
          VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, *set, first, 0, number, type, nullptr, &bindings[first]};
    };
    const std::array writes{write(0, 1, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER),
                            write(1, glsl::kBindings - 1, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER)};
    vkUpdateDescriptorSets(handle, writes.size(), writes.data(), 0, nullptr);
    offset += room_for_parameters(command);
    ++set;
  }
  return sets;
}

void Commands::record(std::span<const Command> commands, std::span<const VkDescriptorSet> sets) {
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(vkBeginCommandBuffer(buffer_, &begin), "vkBeginCommandBuffer");
  const bool is_timed = timestamps_ != VK_NULL_HANDLE;
  std::uint32_t next_query = 0;
  const auto note_time = [&] {
    if (is_timed) vkCmdWriteTimestamp(buffer_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_, next_query++);
  };
  if (is_timed) vkCmdResetQueryPool(buffer_, timestamps_, 0, count_ + 1);
  barrier(kWorkStages, kAccesses);
  note_time();

  Hazards hazards;
  const VkDescriptorSet* next_set = sets.data();
  for (const Command& command : commands) {
    if (hazards.add(command) || is_timed) barrier(kWorkStages, kAccesses);
    if (command.pipeline == nullptr) {
      const VkDescriptorBufferInfo source = binding_of(command.operands[0]);
      const VkBufferCopy copy{source.offset, binding_of(command.target).offset, source.range};
      vkCmdCopyBuffer(buffer_, source.buffer, command.target.buffer->handle, 1, &copy);
    } else {
      vkCmdBindPipeline(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, *command.pipeline);
      vkCmdBindDescriptorSets(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, device_.pipeline_layout, 0, 1, next_set++, 0,
                              nullptr);
      const int64_t rows = div_up(command.groups, kMaxGroupsInRow);
      vkCmdDispatch(buffer_, div_up(command.groups, rows), rows, 1);
    }
    note_time();
  }
  barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  check(vkEndCommandBuffer(buffer_), "vkEndCommandBuffer");
}

void Commands::barrier(VkPipelineStageFlags next_stages, VkAccessFlags next_access) const {
  const VkMemoryBarrier all{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, next_access};
  vkCmdPipelineBarrier(buffer_, kWorkStages, next_stages, 0, 1, &all, 0, nullptr, 0, nullptr);
}

void Commands::submit() {
  check(vkResetFences(device_.handle.get(), 1, fence_.address()), "vkResetFences");
  device_.submit(buffer_, fence_);
}

bool Commands::wait(std::int64_t nanoseconds) {
  const VkResult result = vkWaitForFences(device_.handle.get(), 1, fence_.address(), VK_TRUE, nanoseconds);
  check(result, "vkWaitForFences");
  return result == VK_SUCCESS;
}

void Commands::end_times(double* seconds) const {
  std::vector<uint64_t> ticks(count_ + 1);
  if (timestamps_ != VK_NULL_HANDLE) {
    check(vkGetQueryPoolResults(device_.handle.get(), timestamps_, 0, ticks.size(), ticks.size() * sizeof(uint64_t),
                                ticks.data(), sizeof(uint64_t), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
          "vkGetQueryPoolResults");
  }
  const std::uint32_t bits = device_.physical.timestamp_bits;
  const uint64_t valid = bits < 64 ? (uint64_t{1} << bits) - 1 : ~uint64_t{0};
  for (std::uint32_t i = 0; i < count_; ++i)
    seconds[i] = static_cast<double>((ticks[i + 1] - ticks[0]) & valid) *
                 device_.physical.properties.limits.timestampPeriod / 1e9;
}

}  // namespace redpoll::vulkan::plugin
