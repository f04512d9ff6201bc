// A region made ready for one set of shapes: where everything lies, and the commands of its submission.
#pragma once

#include <deque>

#include "backends/vulkan/region.hpp"
#include "runtime/arena.hpp"
#include "runtime/recorder.hpp"

namespace redpoll::vulkan {

/// It names buffers by number, since which they are is settled anew in each run.
class CommandPlan {
 public:
  /// After these come the region's slots, of which those outside the arena have buffers.
  enum BufferNumber { kArena, kUploads, kDownloads, kFirstSlot };

  /// For each step and each of its passes.
  using Pipelines = std::vector<std::vector<plugin::Pipeline*>>;

  /// All but the traits must outlive it. Throws LimitError if the shapes are beyond the GPU.
  CommandPlan(const Region& region, const Pipelines& pipelines, const Call& call, const DeviceTraits& traits);

  const Workspace::Sizes& sizes() const { return sizes_; }
  int64_t bytes_of(int slot) const;

  /// Throws InputError for a bad index, before anything has been submitted.
  void write_uploads(std::byte* uploads) const;
  std::vector<plugin::Command> commands(std::span<const BufferPtr> buffers) const;
  void read_downloads(const std::byte* downloads) const;

  /// The steps, given when each command ended.
  std::vector<Recorder::Record> records(std::span<const double> end_times) const;

 private:
  struct Place {
    int buffer = -1;
    int64_t offset = 0;
    int64_t bytes = 0;  // Or 0 for all of its buffer.
  };

  struct Command {
    Place target;
    std::vector<Place> operands;
    plugin::Pipeline* pipeline = nullptr;
    std::vector<std::byte> parameters;
    int64_t groups = 0;
  };

  struct StepState {
    std::vector<const TensorRef*> operands;
    Call call;
    Work work;
    size_t first_command = 0;
  };

  struct Upload {
    int64_t offset;
    std::function<void(std::byte*)> write;
  };

  Place place(int64_t bytes);
  void remove(const Place& place);
  void check_bindable(int64_t bytes) const;
  void upload(const Place& target, int64_t bytes, std::function<void(std::byte*)> write);
  Place upload_table(const Table& table);
  void upload_inputs();
  void add_step(const Region::Step& step, std::span<plugin::Pipeline* const> pipelines);
  void download_results();

  const Region& region_;
  const Call& call_;
  DeviceTraits traits_;
  std::vector<TensorRef> tensors_;  // These two are by slot.
  std::vector<Place> places_;
  ArenaLayout layout_;
  Workspace::Sizes sizes_;
  std::deque<StepState> steps_;
  std::map<std::string, Place> shared_tables_;
  std::vector<Upload> uploads_;
  std::vector<int64_t> download_offsets_;
  std::vector<Command> commands_;
};

}  // namespace redpoll::vulkan
