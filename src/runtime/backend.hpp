// What the runtime asks of a backend.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "ops/builder/operator.hpp"

namespace redpoll {

/// One node made ready for one set of shapes.
struct Task {
  /// Arithmetic alone: no allocation and no look-ups. It reads the operands' addresses from the Call, because they
  /// change from run to run. `scratch` is aligned, uninitialised, and the task's own while it runs.
  std::function<void(std::byte* scratch)> execute;
  int64_t scratch_bytes = 0;

  /// For profiles: the method's name, and the multiplications and additions that the operator's definition holds.
  std::string_view method;
  double float_operations = 0;
  double integer_operations = 0;

  /// Also for profiles: the bytes of weights and caches that it reads, if its inputs' shapes do not tell.
  std::optional<int64_t> stored_bytes;
};

/// A backend's way to run one node, with whatever it made from constant inputs. Concurrent runs share it.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Called again only when an operand's shape changes, or a Dim that it has read through `call.dims`, so the task must
  /// follow from those alone. It is not called if every output is empty. `call` has shapes but not yet addresses, and
  /// outlives the task.
  virtual Task prepare(const Call& call) const = 0;

  /// False for a constant of which the kernel keeps a form of its own. The original can then be freed.
  virtual bool reads(size_t /*input*/) const { return true; }

  /// True if the result is the first input with some part replaced, and the two may be given the same memory. The task
  /// then writes that part alone.
  virtual bool can_update_in_place() const { return false; }
};

/// Packed forms of constants, so that the nodes of a graph can share them. A key is the constants and a description of
/// the form.
using PackedWeights = std::map<std::pair<std::vector<const Value*>, std::string>, std::shared_ptr<const void>>;

/// The most that the hardware does in a second.
struct Roofline {
  double float_operations;
  double integer_operations;
  double cached_bytes;  ///< Read from data that fits `cache_size`.
  double bytes;
  int64_t cache_size;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// Fusions of the backend's own, after the portable passes. It must create a kernel for each Op that it brings in.
  virtual void rewrite(Graph& graph) const = 0;

  /// Null leaves the node to its plain evaluation.
  virtual std::unique_ptr<Kernel> create(const Node& node, PackedWeights& packed) const = 0;

  /// Where the caches of the language model that it has rewritten must lie. Null for the host's memory.
  virtual PageStore* page_store() const { return nullptr; }

  /// Measures them, which takes a moment.
  virtual Roofline roofline() const = 0;
};

/// What all the plans of one model share.
struct Target {
  MemoryBudget memory;
  std::shared_ptr<const Backend> backend;  ///< If null, nothing is fused and every node is evaluated plainly.
};

}  // namespace redpoll
