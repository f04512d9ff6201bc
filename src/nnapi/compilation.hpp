#pragma once

#include "base/lru_cache.hpp"
#include "nnapi/model.hpp"
#include "runtime/plan.hpp"

namespace redpoll::nnapi {

enum class Direction { kInput, kOutput };

/// A model made runnable. Any number of threads may use it at once.
class Compiled {
 public:
  Compiled(std::shared_ptr<const ModelDef> model, bool is_for_device);

  const ModelDef& model() const { return *model_; }
  const MemoryBudget& memory() const { return target_.memory; }

  /// Throws ModelError if there is no such input or output.
  const OperandType& type_of(Direction direction, int64_t index) const;

  /// Throws ModelError unless the device was chosen by name, as timeouts and measurements require.
  void expect_device() const;

  /// The plan for executions that give these inputs and leave the others out. It takes the given ones alone.
  std::shared_ptr<const Plan> plan(const std::vector<bool>& given) const;

 private:
  std::shared_ptr<const Plan> build(const std::vector<bool>& given) const;

  std::shared_ptr<const ModelDef> model_;
  bool is_for_device_;
  Target target_;
  mutable LruCache plans_;
};

}  // namespace redpoll::nnapi

struct ANeuralNetworksCompilation {
  /// These throw BAD_STATE.
  void expect_open() const;
  const std::shared_ptr<const redpoll::nnapi::Compiled>& finished() const;

  std::shared_ptr<const redpoll::nnapi::Compiled> compiled;
  uint64_t timeout = 0;
  bool is_open = true;
  bool is_finished = false;
};
