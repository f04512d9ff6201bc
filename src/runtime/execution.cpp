#include "runtime/execution.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/poison.hpp"
#include "ops/builder/builder.hpp"
#include "runtime/recorder.hpp"

namespace redpoll {
namespace {

using Home = Program::Slot::Home;

// What any step or stage is taken to cost, beside its elements.
constexpr int64_t kCyclesPerStep = 256;

// Runs `action`, and names the node in any error.
template <class Action>
auto blaming(const OriginPtr& origin, const Action& action) {
  try {
    return action();
  } catch (const Error&) {
    rethrow_with_context(to_string(*origin));
  }
}

}  // namespace

Execution::Execution(const Program& program, MemoryBudget memory)
    : program_(program),
      memory_(std::move(memory)),
      dims_(*program.dims),
      arena_(memory_),
      slots_(program.slots.size()) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Program::Slot& slot = program.slots[i];
    slots_[i].ref.dtype = slot.type.dtype;
    if (slot.home != Home::kConstant) continue;
    slots_[i].ref = {slot.type.dtype, constant_extents(*slot.type.shape), TensorRef(slot.constant).data};
    slots_[i].held = slot.constant;
  }
  stages_.reserve(program.stages.size());
  for (const Program::Stage& stage : program.stages) add_stage(stage);
}

void Execution::add_stage(const Program::Stage& stage) {
  stages_.push_back({Dependencies(stage.slots.size()), Dependencies(stage.steps.size())});
  StageState& state = stages_.back();
  const auto depend_on_shape = [&](Dependencies& dependencies, int item, int slot) {
    if (const std::optional<Shape>& shape = program_.slots[slot].type.shape) {
      for (const Dim& dim : *shape) dependencies.add(item, dim);
    }
  };
  for (int i = 0; i < std::ssize(stage.slots); ++i) {
    depend_on_shape(state.slot_dependencies, i, stage.slots[i]);
    state.slot_dependencies.add(i, program_.slots[stage.slots[i]].offset);
  }
  state.steps.reserve(stage.steps.size());
  for (int i = 0; i < std::ssize(stage.steps); ++i) {
    const Program::Step& step = stage.steps[i];
    std::vector<const TensorRef*> operands;
    for (const std::vector<int>* slots : {&step.inputs, &step.outputs}) {
      for (const int slot : *slots) {
        operands.push_back(&slots_[slot].ref);
        depend_on_shape(state.step_dependencies, i, slot);
      }
    }
    const std::span all(operands);
    state.steps.push_back(
        {std::move(operands), {all.first(step.inputs.size()), all.last(step.outputs.size()), dims_, &segments_}});
  }
}

std::vector<Data> Execution::run(std::span<const Data> inputs, std::span<const Tensor* const> buffers,
                                 Segments segments) {
  segments_ = segments;
  std::vector<Data> arrivals(inputs.begin(), inputs.end());
  bool sizes_changed = !std::exchange(is_prepared_, true);
  for (size_t index = 0; index < stages_.size(); ++index) {
    const Program::Stage& stage = program_.stages[index];
    count_work(kCyclesPerStep);
    sizes_changed = receive(stage, std::exchange(arrivals, {})) || sizes_changed;
    sizes_changed ? prepare(index) : make_room(index);
    allocate_results(stage, buffers);
    for (const int view : stage.outer_views) locate(view);
    execute(index);
    if (stage.dynamic) arrivals = run_dynamic(stage);
    for (const int slot : stage.expiring) slots_[slot].held = {};
  }

  std::vector<Data> results;
  results.reserve(program_.outputs.size());
  expose(program_.outputs, true);
  for (const int slot : program_.outputs) {
    const bool has_buffer = results.size() < buffers.size() && buffers[results.size()] != nullptr;
    const bool is_in_place = has_buffer && buffers[results.size()]->data() == slots_[slot].ref.data;
    results.push_back(is_in_place ? content(slot) : memory_.keep(content(slot)));
  }
  expose(program_.outputs, false);
  for (const int slot : program_.outputs) {
    const int root = program_.slots[slot].root;
    if (program_.slots[root].home != Home::kConstant) slots_[root].held = {};
  }
  for (const Program::Stage& stage : program_.stages) {
    for (const int slot : stage.arrivals) slots_[slot].held = {};
  }
  arena_.rest(stages_.back().layout.peak());
  return results;
}

// Returns whether any symbol has a new value.
bool Execution::receive(const Program::Stage& stage, std::vector<Data> arrivals) {
  for (size_t i = 0; i < arrivals.size(); ++i) {
    SlotState& slot = slots_[stage.arrivals[i]];
    slot.held = std::move(arrivals[i]);
    if (slot.held.is_tensor()) slot.ref = TensorRef(slot.held.tensor());
    count_work(kCyclesPerStep);
  }
  bool changed = false;
  for (const Program::Binding& binding : stage.bindings) {
    const TensorRef& from = slots_[binding.slot].ref;
    changed |=
        dims_.bind(binding.symbol, binding.is_element ? from.get<int64_t>(binding.index) : from.shape[binding.index]);
  }
  return changed;
}

void Execution::check_guards(const Program::Stage& stage) {
  for (const Guard& guard : stage.guards) {
    blaming(guard.origin, [&] {
      if (dims_(guard.condition) != 0) return;
      Guard broken = guard;
      for (Guard::Detail& detail : broken.details) {
        for (Dim& dim : detail.dims) dim = dims_(dim);
      }
      throw InputError(broken.explain());
    });
  }
}

void Execution::prepare(size_t index) {
  const Program::Stage& stage = program_.stages[index];
  StageState& state = stages_[index];
  check_guards(stage);
  const std::vector<int>& stale_slots = state.slot_dependencies.take_stale(dims_);
  for (const int i : stale_slots) {
    const int slot = stage.slots[i];
    state.needs_layout |= !blaming(program_.slots[slot].origin, [&] { return size_slot(slot); });
  }
  for (const int i : state.step_dependencies.take_stale(dims_)) {
    const Program::Step& step = stage.steps[i];
    dims_.record_into(&reads_);
    state.needs_layout |= !blaming(step.origin, [&] { return prepare_step(step, state.steps[i]); });
    dims_.record_into(nullptr);
    for (const Dim& dim : reads_) state.step_dependencies.add(i, dim, dims_(dim));
    reads_.clear();
  }
  if (state.needs_layout) return lay_out(index);
  make_room(index);
  for (const int i : stale_slots) locate(stage.slots[i]);
}

// This and `prepare_step` return whether the layout of the arena still serves.
bool Execution::size_slot(int number) {
  const Program::Slot& slot = program_.slots[number];
  SlotState& state = slots_[number];
  state.ref.shape.clear();
  for (const Dim& dim : *slot.type.shape) state.ref.shape.push_back(dims_(dim));
  const int64_t count = checked_count(state.ref.shape);
  if (slot.home == Home::kView) state.view_offset = count == 0 ? 0 : dims_(slot.offset) * state.ref.element_size();
  return slot.home != Home::kArena || state.buffer.resize(count * state.ref.element_size());
}

bool Execution::prepare_step(const Program::Step& step, StepState& state) {
  state.least_cycles = kCyclesPerStep;
  for (const TensorRef* operand : state.operands) {
    const int64_t count = operand->count();
    if (count == 0) memory_.check_empty(operand->shape);
    state.least_cycles = std::max(state.least_cycles, count);
  }
  bool has_work = false;
  for (const TensorRef* output : state.call.outputs) {
    const int64_t bytes = output->bytes();
    memory_.check_possible(bytes);
    has_work = has_work || bytes > 0;
  }
  state.task = has_work ? step.kernel->prepare(state.call) : Task{[](std::byte*) {}};
  count_work(4 * kCyclesPerStep);
  return state.scratch.resize(state.task.scratch_bytes);
}

void Execution::lay_out(size_t index) {
  place_buffers(index, true);
  if (!is_ample(stages_[index].layout.peak(), memory_)) place_buffers(index, false);
  stages_[index].needs_layout = false;
  if (index + 1 < stages_.size()) stages_[index + 1].needs_layout = true;  // It starts from this one's.
  make_room(index);
  for (const int slot : program_.stages[index].slots) locate(slot);
}

void Execution::make_room(size_t index) {
  const int64_t needed = stages_[index].layout.peak();
  if (index == 0) arena_.resume(stages_.size() > 1 && !stages_[1].needs_layout ? stages_.back().layout.peak() : needed);
  std::byte* const base = arena_.reserve(needed, index == 0 ? 0 : stages_[index - 1].layout.peak());
  if (std::exchange(base_, base) == base) return;
  for (const Program::Stage& stage : program_.stages) {
    for (const int slot : stage.slots) locate(slot);
  }
}

void Execution::place_buffers(size_t index, bool may_pad) {
  const Program::Stage& stage = program_.stages[index];
  ArenaLayout& layout = stages_[index].layout;
  layout = index == 0 ? ArenaLayout() : stages_[index - 1].layout;
  for (size_t i = 0; i < stage.steps.size(); ++i) {
    const Program::Step& step = stage.steps[i];
    ArenaBuffer& scratch = stages_[index].steps[i].scratch;
    blaming(step.origin, [&] {
      for (const int slot : step.outputs) {
        if (program_.slots[slot].home == Home::kArena) slots_[slot].buffer.place(layout, may_pad);
      }
      scratch.place(layout, may_pad);
    });
    scratch.remove(layout);
    for (const int slot : step.last_uses) slots_[slot].buffer.remove(layout);
  }
  for (const int slot : stage.dynamic_step.last_uses) slots_[slot].buffer.remove(layout);
}

void Execution::allocate_results(const Program::Stage& stage, std::span<const Tensor* const> buffers) {
  for (const int number : stage.results) {
    const Program::Slot& slot = program_.slots[number];
    SlotState& state = slots_[number];
    const Tensor* buffer = slot.result < std::ssize(buffers) ? buffers[slot.result] : nullptr;
    if (buffer != nullptr && static_cast<int64_t>(buffer->bytes()) == state.ref.bytes()) {
      state.held = Tensor(state.ref.dtype, state.ref.shape.to_vector(), buffer->data());
    } else {
      state.held = blaming(slot.origin, [&] { return memory_.tensor(state.ref.dtype, state.ref.shape.to_vector()); });
    }
    state.ref.data = const_cast<void*>(state.held.tensor().data());
  }
}

void Execution::locate(int number) {
  const Program::Slot& slot = program_.slots[number];
  SlotState& state = slots_[number];
  if (slot.home == Home::kArena) state.ref.data = base_ + state.buffer.offset();
  // A result has no address before its first run. Its views get theirs once it is allocated.
  if (std::byte* root = slots_[slot.root].ref.as<std::byte>(); slot.home == Home::kView)
    state.ref.data = root != nullptr ? root + state.view_offset : nullptr;
}

void Execution::execute(size_t index) {
  const std::vector<StepState>& steps = stages_[index].steps;
  Recorder* const recorder = Recorder::current();
  WorkBatch work;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Program::Step& step = program_.stages[index].steps[i];
    if (recorder != nullptr) recorder->begin(step, steps[i].task, steps[i].call);
    expose(step, steps[i], true);
    blaming(step.origin, [&] {
      work.count(steps[i].least_cycles);
      steps[i].task.execute(base_ + steps[i].scratch.offset());
    });
    expose(step, steps[i], false);
    if (recorder != nullptr) recorder->end();
  }
  work.flush();  // This may be the body of a loop.
}

std::vector<Data> Execution::run_dynamic(const Program::Stage& stage) {
  std::vector<Data> operands;
  operands.reserve(stage.dynamic_step.inputs.size());
  for (const int slot : stage.dynamic_step.inputs) operands.push_back(content(slot));
  Recorder* const recorder = Recorder::current();
  if (recorder != nullptr) recorder->begin(stage.dynamic_step);
  expose(stage.dynamic_step.inputs, true);
  std::vector<Data> results = stage.dynamic->run(operands);
  expose(stage.dynamic_step.inputs, false);
  if (recorder != nullptr) recorder->end();
  return results;
}

// A tensor in the arena, or one that is only part of its block, is borrowed.
Data Execution::content(int slot) const {
  const int root = program_.slots[slot].root;
  const Data& held = slots_[root].held;
  if (root == slot && program_.slots[slot].home != Home::kArena) return held;
  const TensorRef& ref = slots_[slot].ref;
  const bool is_whole = held.is_tensor() && static_cast<int64_t>(held.tensor().size()) == ref.count();
  return Tensor(ref.dtype, ref.shape.to_vector(), ref.data, is_whole ? held.tensor().owner() : nullptr);
}

// Under AddressSanitizer, all of the arena is poisoned but for what the present step is given.
void Execution::expose(const std::vector<int>& slots, bool is_usable) const {
  if (!kPoisons) return;
  for (const int slot : slots) {
    if (program_.slots[program_.slots[slot].root].home == Home::kArena)
      set_usable(slots_[slot].ref.data, slots_[slot].ref.bytes(), is_usable);
  }
}

void Execution::expose(const Program::Step& step, const StepState& state, bool is_usable) const {
  if (!kPoisons) return;
  expose(step.inputs, is_usable);
  expose(step.outputs, is_usable);
  set_usable(base_ + state.scratch.offset(), state.task.scratch_bytes, is_usable);
}

}  // namespace redpoll
