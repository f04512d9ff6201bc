#include "runtime/plan.hpp"

#include "passes/passes.hpp"
#include "runtime/execution.hpp"
#include "runtime/shared_buffers.hpp"

namespace redpoll {

Plan::Plan(Graph& graph, const Target& target) : memory_(target.memory) {
  graph.sweep();
  merge_deferred(graph);
  if (target.backend) {
    optimize(graph, memory_);
    target.backend->rewrite(graph);
  } else {
    widen_halves(graph, memory_);
    settle_quantized(graph, memory_);
  }
  program_ = schedule(graph, target);
}

Plan::~Plan() {
  for (const std::atomic<Execution*>& idle : idle_) delete idle.load();
}

std::vector<Data> Plan::run(std::span<const Data> inputs, std::span<const Tensor* const> buffers,
                            Segments segments) const {
  const SharedBuffers shared(program_, inputs, buffers);
  std::vector<Data> results = execute(inputs, shared.usable(), segments);
  shared.separate(results, memory_);
  memory_.idle().end_run();
  return results;
}

std::vector<Data> Plan::execute(std::span<const Data> inputs, std::span<const Tensor* const> buffers,
                                Segments segments) const {
  std::unique_ptr<Execution> execution = take_execution();
  std::vector<Data> results = execution->run(inputs, buffers, segments);
  put_back(std::move(execution));
  return results;
}

std::unique_ptr<Execution> Plan::take_execution() const {
  for (std::atomic<Execution*>& idle : idle_) {
    if (Execution* execution = idle.exchange(nullptr)) return std::unique_ptr<Execution>(execution);
  }
  return std::make_unique<Execution>(program_, memory_);
}

void Plan::put_back(std::unique_ptr<Execution> execution) const {
  for (std::atomic<Execution*>& idle : idle_) {
    if (execution) execution.reset(idle.exchange(execution.release()));
  }
}

}  // namespace redpoll
