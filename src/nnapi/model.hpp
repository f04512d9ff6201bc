#pragma once

#include "nnapi/operand.hpp"

namespace redpoll::nnapi {

struct ModelDef;
struct OperationEntry;

struct Operand {
  enum class Source { kOperation, kInput, kConstant, kOmitted, kModel };

  OperandType type;
  Source source = Source::kOperation;
  std::shared_ptr<const void> elements;  ///< Of a constant. It owns nothing if they are the caller's.
  std::shared_ptr<const ModelDef> model;
};

/// What an operation's signature asks of one operand, beyond its type.
struct Requirement {
  bool allows(int64_t rank) const { return rank >= min_rank && rank <= max_rank; }

  int min_rank = 0;
  int max_rank = kMaxRank;
  bool is_optional = false;
};

struct OperationDef {
  const OperationEntry* entry;
  std::vector<uint32_t> inputs;
  std::vector<uint32_t> outputs;
  std::vector<Requirement> requirements;  ///< For each input.
  size_t number = 0;                      ///< In the order in which they were added.
};

/// Once it is finished it never changes, and its operations are in an order in which they can run.
struct ModelDef {
  std::vector<Operand> operands;
  std::vector<OperationDef> operations;
  std::vector<uint32_t> inputs;
  std::vector<uint32_t> outputs;
  int nesting = 0;  ///< How deep the models that it refers to go.
};

/// Checks the model as a whole, and sorts its operations. Throws ModelError.
void finish(ModelDef& model);

}  // namespace redpoll::nnapi

struct ANeuralNetworksModel {
  enum class State { kOpen, kFinished, kInvalid };

  /// These throw BAD_STATE.
  redpoll::nnapi::ModelDef& open();
  std::shared_ptr<const redpoll::nnapi::ModelDef> finished() const;

  std::shared_ptr<redpoll::nnapi::ModelDef> def = std::make_shared<redpoll::nnapi::ModelDef>();
  State state = State::kOpen;
};
