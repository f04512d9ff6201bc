#pragma once

#include <span>
#include <vector>

#include "runtime/arena.hpp"
#include "runtime/dependencies.hpp"
#include "runtime/program.hpp"

namespace redpoll {

/// The state of one run of a program at a time: sizes, prepared tasks and the arena. The next run works out again
/// only the shapes and tasks that depend on a size that has changed. After an error it must be discarded.
class Execution {
 public:
  Execution(const Program& program, MemoryBudget memory);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  /// See Plan::run.
  std::vector<Data> run(std::span<const Data> inputs, std::span<const Tensor* const> buffers, Segments segments = {});

 private:
  struct SlotState {
    TensorRef ref;
    ArenaBuffer buffer;
    int64_t view_offset = 0;  // In bytes, from the start of its root.
    Data held;                // The content of a given or result slot.
  };

  struct StepState {
    std::vector<const TensorRef*> operands;
    Call call;
    Task task;
    ArenaBuffer scratch;
    int64_t least_cycles = 0;
  };

  struct StageState {
    Dependencies slot_dependencies;  // By position in the stage's lists of slots and of steps.
    Dependencies step_dependencies;
    std::vector<StepState> steps;
    ArenaLayout layout;  // As the stage leaves it.
    bool needs_layout = true;
  };

  void add_stage(const Program::Stage& stage);
  bool receive(const Program::Stage& stage, std::vector<Data> arrivals);
  void check_guards(const Program::Stage& stage);
  void prepare(size_t index);
  bool size_slot(int number);
  bool prepare_step(const Program::Step& step, StepState& state);
  void lay_out(size_t index);
  void make_room(size_t index);
  void place_buffers(size_t index, bool may_pad);
  void allocate_results(const Program::Stage& stage, std::span<const Tensor* const> buffers);
  void locate(int number);
  void execute(size_t index);
  std::vector<Data> run_dynamic(const Program::Stage& stage);
  Data content(int slot) const;
  void expose(const std::vector<int>& slots, bool is_usable) const;
  void expose(const Program::Step& step, const StepState& state, bool is_usable) const;

  const Program& program_;
  MemoryBudget memory_;
  DimValues dims_;
  Segments segments_;
  std::vector<Dim> reads_;  // Those of the step that is being prepared.
  Arena arena_;
  std::byte* base_ = nullptr;  // Where the arena was when the slots were given their addresses.
  std::vector<SlotState> slots_;
  std::vector<StageState> stages_;
  bool is_prepared_ = false;
};

}  // namespace redpoll
