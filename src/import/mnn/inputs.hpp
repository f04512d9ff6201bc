// The types of a model's inputs.
//
// MNN programs resize inputs at will, so a size in the file is only the one that the model was exported with. Each
// becomes a symbol such as "height@240", unless the operators allow no other.
#pragma once

#include "import/mnn/net.hpp"

namespace redpoll::mnn {

struct DeclaredInput {
  std::string name;
  DType dtype;
  Format format;
  std::optional<std::vector<int64_t>> extents;  ///< Those below 1 are unknown. Absent if even the rank is.
};

/// Adds the inputs, the nodes and the outputs of `net` to an empty graph. Without `resizable`, declared sizes are
/// fixed.
void build_graph(Graph& graph, const Net& net, const std::vector<DeclaredInput>& inputs, bool resizable,
                 const MemoryBudget& memory);

}  // namespace redpoll::mnn
