#include "runtime/program.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

using Home = Program::Slot::Home;

class PlainKernel final : public Kernel {
 public:
  PlainKernel(std::shared_ptr<const Op> op, MemoryBudget memory) : op_(std::move(op)), memory_(std::move(memory)) {}

  Task prepare(const Call& call) const override {
    const auto& op = dynamic_cast<const Operator&>(*op_);
    const int64_t bytes = op.working_bytes(call);
    if (bytes == 0) return {[&op, &call](std::byte*) { op.evaluate(call); }, 0, "plain"};
    const auto execute = [this, &op, &call, bytes](std::byte*) {
      const Reservation working(memory_, bytes);
      op.evaluate(call);
    };
    return {execute, 0, "plain"};
  }

 private:
  std::shared_ptr<const Op> op_;
  MemoryBudget memory_;
};

class Scheduler {
 public:
  Scheduler(Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  Program run() && {
    program_.dims = graph_.dims();
    begin_stage(graph_.inputs());
    for (Node& node : graph_.nodes()) {
      try {
        add(node);
      } catch (const Error&) {
        rethrow_with_context(to_string(*node.origin));
      }
      release_constants(node);
    }
    for (const Value* output : graph_.outputs()) add_output(output);
    place_guards();
    mark_last_uses();
    list_outer_slots();
    find_updated_inputs();
    return std::move(program_);
  }

 private:
  Program::Stage& stage() { return program_.stages.back(); }

  int define(const Value* value, Home home) {
    const auto index = static_cast<int>(program_.slots.size());
    program_.slots.push_back({.home = home, .type = value->type, .root = index});
    if (value->producer != nullptr) program_.slots.back().origin = value->producer->origin;
    if (home == Home::kArena || home == Home::kView) stage().slots.push_back(index);
    return slots_[value] = index;
  }

  int slot_of(const Value* value, bool is_read = true) {
    const auto found = slots_.find(value);
    const int index = found != slots_.end() ? found->second : define(value, Home::kConstant);
    if (value->constant && is_read) program_.slots[index].constant = *value->constant;
    return index;
  }

  void begin_stage(const Values& arrivals) {
    program_.stages.emplace_back();
    for (const Value* value : arrivals) {
      const int slot = stage().arrivals.emplace_back(define(value, Home::kGiven));
      if (value->type.is_ranked_tensor()) bind_new_symbols(value->shape(), slot, false);
      if (value->elements) bind_new_symbols(*value->elements, slot, true);
    }
  }

  void bind_new_symbols(const Shape& dims, int slot, bool are_elements) {
    for (int i = 0; i < std::ssize(dims); ++i) {
      if (dims[i].is_symbol() && symbol_stages_.emplace(dims[i].expr()->id, program_.stages.size() - 1).second) {
        stage().bindings.push_back({dims[i], slot, i, are_elements});
      }
    }
  }

  void add(const Node& node) {
    Program::Step step{.op = node.op->name(),
                       .origin = node.origin,
                       .absorbed = node.absorbed,
                       .note = node.note,
                       .fallback = node.fallback};
    if (const std::optional<Dim> offset = view_offset(node)) {
      const int base = slot_of(node.inputs[0]);
      const int view = define(node.output(), Home::kView);
      program_.slots[view].root = program_.slots[base].root;
      program_.slots[view].offset = program_.slots[base].offset + *offset;
    } else if (auto dynamic = create_dynamic_kernel(node, target_)) {
      for (const Value* input : node.inputs) step.inputs.push_back(slot_of(input));
      stage().dynamic = std::move(dynamic);
      stage().dynamic_step = std::move(step);
      begin_stage(node.outputs);
    } else {
      if (target_.backend) step.kernel = target_.backend->create(node, packed_);
      if (!step.kernel) step.kernel = std::make_unique<PlainKernel>(node.op, target_.memory);
      for (size_t i = 0; i < node.inputs.size(); ++i)
        step.inputs.push_back(slot_of(node.inputs[i], step.kernel->reads(i)));
      for (const Value* output : node.outputs) step.outputs.push_back(define(output, Home::kArena));
      stage().steps.push_back(std::move(step));
    }
  }

  void release_constants(const Node& node) {
    for (Value* input : node.inputs) {
      if (input->constant && ++uses_seen_[input] == input->users.size() && !input->is_output) input->constant.reset();
    }
  }

  // A step writes straight into the block that is returned, even if reshapes lie between.
  void add_output(const Value* value) {
    program_.outputs.push_back(slot_of(value));
    while (value->made_by<Reshape>() != nullptr) value = value->producer->inputs[0];
    Program::Slot& slot = program_.slots[slots_.at(value)];
    if (slot.home != Home::kArena) return;
    slot.home = Home::kResult;
    slot.result = static_cast<int>(program_.outputs.size()) - 1;
  }

  // A guard is checked in the first stage that knows all its symbols.
  void place_guards() {
    std::vector<size_t> stages;
    const auto latest = [&](const Shape& dims, size_t stage) {
      for (const Dim& dim : dims) stage = dim.is_constant() ? stage : std::max(stage, stages[dim.expr()->id]);
      return stage;
    };
    for (const DimExpr& expr : program_.dims->exprs()) stages.push_back(latest(expr.operands, symbol_stages_[expr.id]));
    for (const Guard& guard : graph_.guards()) {
      size_t stage = latest({guard.condition}, 0);
      for (const Guard::Detail& detail : guard.details) stage = latest(detail.dims, stage);
      program_.stages[stage].guards.push_back(guard);
    }
  }

  // Walking backwards, the first use that is met is the last.
  void mark_last_uses() {
    std::vector<bool> seen(program_.slots.size());
    for (const int output : program_.outputs) seen[program_.slots[output].root] = true;
    for (auto stage = program_.stages.rbegin(); stage != program_.stages.rend(); ++stage) {
      const auto mark = [&](Program::Step& step, const std::vector<int>& used) {
        for (const int slot : used) {
          const int root = program_.slots[slot].root;
          if (seen[root]) continue;
          seen[root] = true;
          if (program_.slots[root].home == Home::kArena) step.last_uses.push_back(root);
          // Later slots may borrow its strings.
          if (program_.slots[root].home == Home::kGiven && program_.slots[root].type.dtype != DType::kString)
            stage->expiring.push_back(root);
        }
      };
      mark(stage->dynamic_step, stage->dynamic_step.inputs);
      for (auto step = stage->steps.rbegin(); step != stage->steps.rend(); ++step) {
        mark(*step, step->inputs);
        mark(*step, step->outputs);
      }
    }
  }

  void list_outer_slots() {
    for (Program::Stage& stage : program_.stages) {
      for (const int number : stage.slots) {
        const Program::Slot& slot = program_.slots[number];
        const Home home = program_.slots[slot.root].home;
        if (home != Home::kGiven && home != Home::kResult) continue;
        (slot.home == Home::kView ? stage.outer_views : stage.results).push_back(number);
      }
    }
  }

  // A step may write over an input that nothing else reads.
  void find_updated_inputs() {
    std::vector<int> readers(program_.slots.size());
    const auto count_readers = [&](const std::vector<int>& slots) {
      for (const int slot : slots) ++readers[program_.slots[slot].root];
    };
    count_readers(program_.outputs);
    for (const Program::Stage& stage : program_.stages) {
      count_readers(stage.dynamic_step.inputs);
      for (const Program::Step& step : stage.steps) count_readers(step.inputs);
    }
    program_.updated_inputs.assign(program_.outputs.size(), -1);
    const std::vector<int>& inputs = program_.stages.front().arrivals;
    for (const Program::Stage& stage : program_.stages) {
      for (const Program::Step& step : stage.steps) {
        if (!step.kernel->can_update_in_place()) continue;
        const int result = program_.slots[step.outputs[0]].result;
        const auto input = std::ranges::find(inputs, step.inputs[0]);
        if (result >= 0 && input != inputs.end() && readers[*input] == 1)
          program_.updated_inputs[result] = static_cast<int>(input - inputs.begin());
      }
    }
  }

  Graph& graph_;
  const Target& target_;
  Program program_;
  PackedWeights packed_;
  std::unordered_map<const Value*, int> slots_;
  std::unordered_map<const Value*, size_t> uses_seen_;
  std::unordered_map<int, size_t> symbol_stages_;
};

}  // namespace

std::vector<std::string> step_names(const Program& program) {
  std::vector<std::string> names;
  for (const Program::Stage& stage : program.stages) {
    for (const Program::Step& step : stage.steps) names.emplace_back(step.op);
    if (stage.dynamic) names.emplace_back(stage.dynamic_step.op);
  }
  return names;
}

Program schedule(Graph& graph, const Target& target) { return Scheduler(graph, target).run(); }

}  // namespace redpoll
