#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "runtime/program.hpp"

namespace redpoll {

class Execution;

/// A graph made runnable, for inputs of any size. Any number of threads may run it at once.
class Plan {
 public:
  /// Optimises the graph for the target, and uses it up.
  Plan(Graph& graph, const Target& target);
  ~Plan();
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// The inputs must have the types and the constant extents that the graph declares.
  ///
  /// The results own their elements, but may share them with inputs, constants and each other. The exception is a
  /// result that went straight into its entry of `buffers`, which may happen if the sizes agree. A buffer may
  /// overlap inputs, but not another buffer.
  std::vector<Data> run(std::span<const Data> inputs, std::span<const Tensor* const> buffers = {},
                        Segments segments = {}) const;

  /// The same for a plan that is one step of another's run.
  std::vector<Data> run_nested(std::span<const Data> inputs) const { return execute(inputs, {}, {}); }

  const Program& program() const { return program_; }

 private:
  std::vector<Data> execute(std::span<const Data> inputs, std::span<const Tensor* const> buffers,
                            Segments segments) const;
  std::unique_ptr<Execution> take_execution() const;
  void put_back(std::unique_ptr<Execution> execution) const;

  MemoryBudget memory_;
  Program program_;

  // Executions between runs. There is no lock, so a fork in the middle of another thread's run does no harm.
  mutable std::array<std::atomic<Execution*>, 32> idle_{};
};

}  // namespace redpoll
