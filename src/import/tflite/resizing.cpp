#include "import/tflite/resizing.hpp"

#include "ir/usual_size.hpp"
#include "ops/builder/deferred.hpp"

namespace redpoll::tflite {
namespace {

InputAxes axes_where(const Subgraph& main, bool (*holds)(const TensorDef&, size_t axis)) {
  InputAxes axes;
  for (size_t i = 0; i < main.inputs.size(); ++i) {
    for (size_t axis = 0; axis < main.inputs[i]->shape.size(); ++axis) {
      if (holds(*main.inputs[i], axis)) axes.emplace(i, axis);
    }
  }
  return axes;
}

// Whether every size follows from those of the named inputs.
bool is_predictable(const Graph& graph, size_t named_inputs) {
  const auto is_fixed = [](const Value* state) { return state->type.shape && is_constant(state->shape()); };
  const auto is_open = [](const Node& node) { return node.binds_symbols || node.as<Deferred>() != nullptr; };
  return std::ranges::all_of(std::span(graph.inputs()).subspan(named_inputs), is_fixed) &&
         std::ranges::none_of(graph.nodes(), is_open);
}

bool passes_guards(const Graph& graph, DimValues& values) {
  try {
    return std::ranges::all_of(graph.guards(), [&](const Guard& guard) { return values(guard.condition) != 0; });
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

InputAxes marked_axes(const Subgraph& main) {
  return axes_where(main, [](const TensorDef& tensor, size_t axis) { return tensor.signature[axis] < 0; });
}

InputAxes candidate_axes(const Subgraph& main) {
  return axes_where(main, [](const TensorDef& tensor, size_t axis) {
    const bool is_real = is_float(tensor.encoding.dtype) || tensor.encoding.quantization;
    return tensor.shape.size() == 1 ? is_real : !is_real || axis + 1 < tensor.shape.size();
  });
}

InputAxes resizable_axes(const Graph& graph, const Subgraph& main, const InputAxes& axes) {
  if (!is_predictable(graph, main.inputs.size())) return {};
  InputAxes resizable;
  for (const auto& tried : axes) {
    // Inputs often have to grow together, so the same axis doubles wherever it has the same extent.
    DimValues values(*graph.dims());
    for (const auto& [input, axis] : axes) {
      const int64_t extent = main.inputs[input]->shape[axis];
      const bool doubles = axis == tried.second && extent == main.inputs[tried.first]->shape[axis];
      values.bind(graph.inputs()[input]->shape()[axis], doubles ? 2 * extent : extent);
    }
    if (passes_guards(graph, values)) resizable.insert(tried);
  }
  return resizable;
}

Type exact_type(const TensorInfo& info) {
  check_rank(info.shape->size());
  Shape shape;
  for (const Dimension& extent : *info.shape) shape.emplace_back(std::get<int64_t>(extent));
  checked_count(constant_extents(shape));
  return Type::tensor(*info.dtype, std::move(shape));
}

Type input_type(const Subgraph& main, size_t input, const InputAxes& axes, DimTable& dims) {
  const TensorDef& tensor = *main.inputs[input];
  Type type = Type::tensor(tensor.encoding.dtype, to_shape(tensor.shape));
  type.quantization = tensor.encoding.quantization;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (!axes.contains({input, axis})) continue;
    const std::string name = text("in{}_axis{}", input, axis);
    (*type.shape)[axis] = dims.symbol(tensor.signature[axis] < 0 ? name : with_usual_size(name, tensor.shape[axis]));
  }
  return type;
}

}  // namespace redpoll::tflite
