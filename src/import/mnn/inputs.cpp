#include "import/mnn/inputs.hpp"

#include "ir/usual_size.hpp"

namespace redpoll::mnn {
namespace {

/// An input's number, and one of its axes.
using InputAxis = std::pair<size_t, size_t>;

std::string axis_name(const DeclaredInput& input, size_t rank, size_t axis) {
  constexpr std::array kChannelsFirst{"batch", "channels", "height", "width"};
  constexpr std::array kChannelsLast{"batch", "height", "width", "channels"};
  if (rank != 4) return text("{}_{}", input.name, axis);
  return (input.format == Format::NHWC ? kChannelsLast : kChannelsFirst)[axis];
}

void build(Graph& graph, const Net& net, const std::vector<DeclaredInput>& inputs, const std::set<InputAxis>& fixed,
           const MemoryBudget& memory) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    Type type = Type::tensor(inputs[i].dtype, std::nullopt);
    if (const auto& extents = inputs[i].extents) {
      check_rank(extents->size());
      Shape& shape = type.shape.emplace();
      for (const int64_t extent : *extents) {
        const std::string name = axis_name(inputs[i], extents->size(), shape.size());
        shape.push_back(fixed.contains({i, shape.size()})
                            ? extent
                            : graph.dims()->symbol(extent > 0 ? with_usual_size(name, extent) : name));
      }
    }
    graph.add_input(std::move(type));
  }
  Builder builder(graph, memory);
  for (Value* output : net.build(builder, graph.inputs())) graph.add_output(output);
}

}  // namespace

void build_graph(Graph& graph, const Net& net, const std::vector<DeclaredInput>& inputs, bool resizable,
                 const MemoryBudget& memory) {
  std::map<InputAxis, int64_t> declared;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; const int64_t extent : inputs[i].extents.value_or(std::vector<int64_t>())) {
      if (extent > 0) declared[{i, axis}] = extent;
      ++axis;
    }
  }

  // A trial with every size free shows, in its guards, which ones the operators insist on.
  std::set<InputAxis> fixed;
  Graph trial;
  std::set<Dim, DimOrder> conditions;
  if (resizable) build(trial, net, inputs, fixed, memory);
  for (const Guard& guard : trial.guards()) conditions.insert(guard.condition);
  for (const auto& [at, extent] : declared) {
    const auto axis = static_cast<int64_t>(at.second);
    if (!resizable || conditions.contains(equal(trial.inputs()[at.first]->dim(axis), extent))) fixed.insert(at);
  }
  build(graph, net, inputs, fixed, memory);
}

}  // namespace redpoll::mnn
