#pragma once

#include "import/mnn/net.hpp"

namespace redpoll::mnn {

Origin origin_of(const fb::Op& op);

/// The main graph or a subgraph, as the file has it.
struct StoredGraph {
  explicit StoredGraph(const fb::Net& net);
  explicit StoredGraph(const fb::Subgraph& graph);

  /// Throws ModelError unless there is such a tensor.
  size_t checked(int64_t tensor) const;
  const std::string& name(int64_t tensor) const { return names[checked(tensor)]; }

  /// The tensor with this name, or -1.
  int64_t find(const std::string& name) const;

  /// The operators as they run: inputs and constants come first, wherever the file lists them.
  std::vector<const fb::Op*> ops_in_order() const;

  const fb::Subgraph* stored = nullptr;  ///< Null for the main graph.
  std::vector<std::string> names;
  std::vector<const fb::Op*> ops;
  std::vector<const fb::Description*> descriptions;
  std::vector<int64_t> inputs;  ///< These two are empty for the main graph, whose own the caller chooses.
  std::vector<int64_t> outputs;
};

/// Reads the graphs of one file, following the format and the scale of each tensor.
class NetReader {
 public:
  NetReader(const fb::Net& file, const ModelSource& source) : file_(file), storage_(source) {}

  /// Reads the operators that the graph's outputs need, given the formats of its inputs.
  Net read(const StoredGraph& graph, const std::vector<Format>& input_formats);

  StoredGraph subgraph(const flatbuffers::String* name) const;

  /// What has been found so far that cannot be imported. While there is any, the nets cannot be built.
  std::set<std::string>& missing() { return missing_; }
  const std::map<std::string, int64_t>& operator_counts() const { return counts_; }

 private:
  struct Facts;

  Net::Step read_step(const fb::Op& op, const std::vector<int64_t>& inputs, std::vector<Facts>& tensors);

  const fb::Net& file_;
  Storage storage_;
  std::set<std::string> missing_;
  std::map<std::string, int64_t> counts_;
  std::vector<const fb::Subgraph*> callers_;  // The graphs that are being read, from the outermost.
  int64_t steps_ = 0;                         // A subgraph is read anew for each use, and counts each time.
};

}  // namespace redpoll::mnn
