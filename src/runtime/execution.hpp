#pragma once

#include <span>
#include <vector>

#include "runtime/arena.hpp"
#include "runtime/program.hpp"

namespace redpoll {

/// The state of one run of a program at a time: sizes, prepared tasks and the arena. The next run reuses all of it
/// that its shapes allow. After an error it must be discarded.
class Execution {
 public:
  Execution(const Program& program, MemoryBudget memory);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  /// See Plan::run.
  std::vector<Data> run(std::span<const Data> inputs, std::span<const Tensor* const> buffers);

 private:
  struct SlotState {
    TensorRef ref;
    int64_t offset = 0;  // In bytes, from the start of the arena or, for a view, of its root.
    Data held;           // The content of a given or result slot.
  };

  struct StepState {
    std::vector<const TensorRef*> operands;
    Call call;
    Task task;
    int64_t scratch_offset = 0;
    int64_t least_cycles = 0;
  };

  struct StageState {
    std::vector<StepState> steps;
    ArenaLayout layout;  // As the stage leaves it.
  };

  bool receive(const Program::Stage& stage, std::vector<Data> arrivals);
  void check_guards(const Program::Stage& stage);
  void prepare(size_t index);
  void prepare_step(const Program::Step& step, StepState& state, ArenaLayout& layout);
  void release(const std::vector<int>& slots, ArenaLayout& layout) const;
  void allocate_results(const Program::Stage& stage, std::span<const Tensor* const> buffers);
  void locate(const Program::Stage& stage);
  void execute(size_t index);
  std::vector<Data> run_dynamic(const Program::Stage& stage);
  Data content(int slot) const;
  void expose(const std::vector<int>& slots, bool is_usable) const;
  void expose(const Program::Step& step, const StepState& state, bool is_usable) const;

  const Program& program_;
  MemoryBudget memory_;
  DimValues dims_;
  Arena arena_;
  std::vector<SlotState> slots_;
  std::vector<StageState> stages_;
  bool is_prepared_ = false;
};

}  // namespace redpoll
