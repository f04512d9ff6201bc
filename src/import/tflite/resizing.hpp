// Which extents of a model's inputs may vary.
#pragma once

#include "import/tflite/model.hpp"

namespace redpoll::tflite {

/// Pairs of an input's position and one of its axes.
using InputAxes = std::set<std::pair<size_t, size_t>>;

/// Those that the file marks.
InputAxes marked_axes(const Subgraph& main);

/// For a file that marks none, those that are worth a try: all but channels and the lengths of integer lists.
InputAxes candidate_axes(const Subgraph& main);

/// Those of `axes` on which `graph`, built with a symbol for each, is seen to accept another extent.
InputAxes resizable_axes(const Graph& graph, const Subgraph& main, const InputAxes& axes);

/// Of one of SubgraphRequest::given.
Type exact_type(const TensorInfo& info);

/// The type of an input, with a new symbol for each of `axes`.
Type input_type(const Subgraph& main, size_t input, const InputAxes& axes, DimTable& dims);

}  // namespace redpoll::tflite
