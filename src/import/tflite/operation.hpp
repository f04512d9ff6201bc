// What the files in operators/ are written against.
#pragma once

#include <span>

#include "import/tflite/model.hpp"
#include "ops/builder/deferred.hpp"
#include "ops/composite/layers.hpp"

namespace redpoll::tflite {

/// One operator of the file, with the values of its operands. What is required and absent is a ModelError.
class Operation {
 public:
  /// `values` holds the inputs that are given and then, if the operator uses state, every variable of the model.
  Operation(Builder& b, const OperatorDef& def, const Values& values);

  const OperatorDef& def() const { return def_; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return def_.outputs.size(); }

  /// An input as it is stored.
  Value* operator[](size_t input) const;
  Value* optional(size_t input) const { return input < inputs_.size() ? inputs_[input] : nullptr; }
  Values inputs() const;

  /// The numbers that an input stands for. See `decode`.
  Value* real(size_t input) const;

  /// The same for weights and, in the units of a product of two other inputs, for a bias, which may be absent.
  Value* weights(size_t input) const;
  Value* bias(size_t input, size_t x, size_t weights) const;

  /// Quantized constant weights as a matrix that stays compressed, with a row for each index of their first axis. Null
  /// unless they are such, and the operator gives floats. Weights in blocks keep their shape.
  Value* compressed_rows(size_t input) const;

  /// The one element of an input that a shape depends on, such as an axis.
  int64_t integer(size_t input) const;

  /// An extent of an input that must be a number, such as its channels. Where it is not, it is held to the file's.
  int64_t fixed_extent(size_t input, int64_t axis) const;

  const TensorDef& input(size_t index) const;
  const TensorDef& output(size_t index = 0) const;
  const Encoding& encoding(size_t index) const { return input(index).encoding; }
  Encoding weights_encoding(size_t input) const;

  /// The operator's options if they are a `Table`, and otherwise that table's defaults.
  template <class Table>
  typename Table::NativeTableType options() const {
    using Native = typename Table::NativeTableType;
    const auto held = [](const auto& given, auto type) {
      return given.type == type ? *static_cast<const Native*>(given.value) : Native();
    };
    if constexpr (schema::OptionsTraits<Table>::enum_value != schema::Options::NONE) {
      return held(def_.options, schema::OptionsTraits<Table>::enum_value);
    } else {
      return held(def_.more_options, schema::MoreOptionsTraits<Table>::enum_value);
    }
  }

  /// The type of an output of indices, which must agree with its number in the options unless that is 0.
  DType index_type(size_t output, int8_t number) const;

  /// The model's variables, which the operator may replace.
  Values& variables() { return variables_; }

  /// Gives a new value to an input that is a variable.
  void update(size_t input, Value* value);

 private:
  Builder& b_;
  const OperatorDef& def_;
  Values inputs_;
  Values variables_;
};

/// Throws UnsupportedError for the one that no runtime implements.
Activation activation_of(int8_t number);

/// Gives the operator's outputs in order. Floats are then rounded to the outputs' encodings.
using Lowering = Values (*)(Builder& b, Operation& n);

struct OperatorEntry {
  enum class Complex { kRefused, kAccepted };

  std::string_view name;
  Lowering lower;
  Complex complex = Complex::kRefused;
  std::optional<int64_t> blockwise_input;  ///< The one that may be quantized in blocks.
};

using OperatorTable = std::span<const OperatorEntry>;

/// Every operator that can be imported, by name.
const std::map<std::string_view, const OperatorEntry*>& operator_table();

/// Builds the subgraph's operators. `arguments` holds its inputs and then the model's variables, if it uses state;
/// the result holds its outputs and then the variables again.
Values lower_subgraph(Builder& b, const Subgraph& graph, const Values& arguments);

/// Adds all that the subgraph and those it calls need and that can be seen to be absent without building them.
void find_missing(const Subgraph& graph, std::set<std::string>& missing);

}  // namespace redpoll::tflite
