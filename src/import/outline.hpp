// What a file says of itself, in its own terms. Tools show it, even for a model that cannot run.
#pragma once

#include "import/import.hpp"

namespace redpoll {

/// The main graph, or that of the source's signature. Tensors go by their positions in `tensors`.
struct Outline {
  struct Entry {
    TensorInfo info;                 ///< With the shape that the model was made for. Only the name is always known.
    std::vector<int64_t> signature;  ///< That shape, with -1 for each extent that is meant to vary.
    bool is_constant = false;
  };
  struct Step {
    Origin origin;
    std::vector<size_t> inputs;  ///< With the outer tensors that its subgraphs read.
    std::vector<size_t> outputs;
    std::vector<size_t> omitted;  ///< Of TFLite: the places among its inputs that are left empty.
  };
  using Ports = std::vector<std::pair<std::string, size_t>>;

  const std::string& name(size_t tensor) const { return tensors[tensor].info.name; }

  std::vector<Entry> tensors;
  std::vector<Step> steps;  ///< In an order in which they can run.
  Ports inputs;
  Ports outputs;
  std::vector<std::string> signatures;
  int64_t subgraph = 0;  ///< Of TFLite: which one this is, and of how many.
  int64_t subgraphs = 1;
  std::map<std::string, int64_t> parameters;  ///< By type, where the format has types of its own.
};

/// This reads no weights.
Metadata read_metadata(const ModelSource& source);

/// This ignores the source's choice of outputs.
Outline read_outline(const ModelSource& source);

}  // namespace redpoll
