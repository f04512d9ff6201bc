// A graph flattened for execution. It holds everything that does not depend on the inputs, and no graph.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/backend.hpp"
#include "runtime/dynamic_kernel.hpp"

namespace redpoll {

struct Program {
  /// Where a value lives.
  struct Slot {
    enum class Home {
      kConstant,
      kGiven,   ///< In an input, or in the result of a dynamic step.
      kArena,   ///< In the arena, from its step until its last use.
      kResult,  ///< In a block of its own, which leaves with the results.
      kView,    ///< Inside another slot.
    };

    Home home = Home::kArena;
    Type type;
    int root = 0;     ///< The slot that holds the bytes: this one, unless it is a view.
    Dim offset;       ///< Of a view, in elements from the start of its root.
    int result = -1;  ///< For kResult, the output that it becomes.
    Tensor constant;  ///< Empty if every kernel keeps a form of its own.
    OriginPtr origin;
  };

  struct Step {
    std::string_view op;  ///< The name of the operator, after all rewrites.
    std::unique_ptr<Kernel> kernel;
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<int> last_uses;  ///< Arena slots that no later step reads.
    OriginPtr origin;
    std::vector<OriginPtr> absorbed;  ///< This and the next two are as in Node.
    std::string_view note;
    std::string_view fallback;
  };

  /// Gives a symbol the value of one extent, or one element, of a slot that has just arrived.
  struct Binding {
    Dim symbol;
    int slot;
    int index;
    bool is_element;
  };

  /// Steps whose shapes are all known at its start. Only a dynamic step ends a stage, so most programs have one.
  struct Stage {
    std::vector<int> arrivals;  ///< The inputs, or the results of the dynamic step before.
    std::vector<Binding> bindings;
    std::vector<Guard> guards;
    std::vector<int> slots;        ///< Those that the steps and views here define.
    std::vector<int> results;      ///< Those of them that are kResult.
    std::vector<int> outer_views;  ///< Those that view a given or result slot, whose address differs in each run.
    std::vector<Step> steps;
    std::unique_ptr<DynamicKernel> dynamic;  ///< Null in the last stage.
    Step dynamic_step;                       ///< Its operands.
    std::vector<int> expiring;               ///< Given slots that no later stage reads.
  };

  std::shared_ptr<const DimTable> dims;
  std::vector<Slot> slots;
  std::vector<Stage> stages;
  std::vector<int> outputs;
  std::vector<int> updated_inputs;  ///< For each output, the input whose memory it may be given, or -1.
};

/// The operator of each step that does work, in order.
std::vector<std::string> step_names(const Program& program);

/// Creates the kernels. This uses the graph up: each constant is freed once no kernel still to be made needs it.
Program schedule(Graph& graph, const Target& target);

}  // namespace redpoll
