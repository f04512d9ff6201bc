// What the files in operators/ are written against.
#pragma once

#include "nnapi/model.hpp"
#include "ops/builder/deferred.hpp"
#include "ops/composite/layers.hpp"

namespace redpoll::nnapi {

/// An operation as the model declares it. Its operands fit its signature.
struct Declaration {
  size_t input_count() const { return def.inputs.size(); }
  size_t output_count() const { return def.outputs.size(); }
  const Operand& operand(size_t index) const { return model.operands[def.inputs[index]]; }
  const OperandType& input(size_t index) const { return operand(index).type; }
  const OperandType& output(size_t index = 0) const { return model.operands[def.outputs[index]].type; }
  const Encoding& encoding(size_t index) const { return input(index).encoding; }

  const ModelDef& model;
  const OperationDef& def;
};

/// The same with the values of its inputs, which are null for models and for what is left out.
class Operation : public Declaration {
 public:
  Operation(Builder& b, const Declaration& declaration, Values inputs)
      : Declaration(declaration), b_(b), inputs_(std::move(inputs)) {}

  /// An input as it is stored. One beyond the last is null too.
  Value* operator[](size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Values inputs_from(size_t first) const { return {inputs_.begin() + static_cast<int64_t>(first), inputs_.end()}; }

  /// The numbers that an input stands for. See `decode`.
  Value* real(size_t index) const;

  /// An input in the encoding of the first output.
  Value* as_output(size_t index) const { return recode(b_, (*this)[index], encoding(index), output().encoding); }

  /// Scalars. One that is no constant defers the operation, which is then built for the values that runs give.
  int64_t integer(size_t index, int64_t otherwise = 0) const;
  bool flag(size_t index) const { return integer(index) != 0; }
  float number(size_t index) const { return TensorRef(demand_constant((*this)[index])).get<double>(0); }

  /// A FuseCode.
  Activation activation(size_t index) const;

  /// From and to the layout that a flag gives: channels first if it is there and set.
  Value* channels_last(Value* image, size_t flag_index) const;
  Value* in_layout(Value* image, size_t flag_index) const;

 private:
  Builder& b_;
  Values inputs_;
};

/// Gives the outputs in order, and may give more. Floats are then rounded to the outputs' encodings.
using Lowering = Values (*)(Builder& b, const Operation& n);

struct OperationEntry {
  OperationCode code;
  std::string_view name;
  Lowering lower;
  std::string_view types;  ///< What T may be. See signature.hpp.
  std::string_view forms;
  void (*check)(const Declaration&) = nullptr;  ///< Throws ModelError for what the forms cannot rule out.
};

using OperationTable = std::span<const OperationEntry>;

/// Throws ModelError if there is no such operation.
const OperationEntry& operation_entry(int32_t code);

/// Builds a finished model, and returns its outputs. An input that is left out is null.
Values lower_model(Builder& b, const std::shared_ptr<const ModelDef>& model, const Values& inputs);

}  // namespace redpoll::nnapi
