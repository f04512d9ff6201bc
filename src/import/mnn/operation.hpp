// What the files in operators/ are written against.
//
// An operator is imported in two steps. Its reader copies what it needs from the file, and returns a lowering, which
// builds the nodes. That may happen after the file is closed, and more than once.
#pragma once

#include <functional>

#include "import/mnn/storage.hpp"
#include "ops/builder/deferred.hpp"

namespace redpoll::mnn {

using fb::Format;

/// The values that an operator is applied to. An absent one is null.
struct Operands {
  /// Throws ModelError if it is absent.
  Value* operator[](size_t index) const;
  Value* optional(size_t index) const { return index < values.size() ? values[index] : nullptr; }
  Values from(size_t first) const;

  Values values;
};

/// An operator's outputs in order. There may be more than the file takes.
struct Results {
  Results(Value* value) : values{value} {}
  Results(Values all) : values(std::move(all)) {}

  Values values;
};

using Lowering = std::function<Results(Builder& b, const Operands& x)>;

/// What an operator does in a model whose float tensors carry int8 scales.
enum class Int8Role {
  kNone,        ///< It stays in float.
  kMoves,       ///< It only moves the elements of its first operand, so it can move the integers.
  kKeepsScale,  ///< As kComputes. A result with no scale of its own takes that of the operand.
  kComputes,    ///< If they all have scales, its operands and its result are rounded to them.
};

class NetReader;

/// One operator of the file, for its reader.
struct Operation {
  /// Null if the operator has no options of this type.
  template <class T>
  const T* find() const {
    const T* found = op.options_as<T>();
    has_read_options = has_read_options || found != nullptr;
    return found;
  }
  template <class T>
  const T& options() const {
    return required(find<T>(), "options for this operator");
  }

  Format format(size_t input = 0) const { return input < formats.size() ? formats[input] : op.format(); }
  size_t output_count() const { return output_formats.size(); }
  void set_format(Format format) { std::ranges::fill(output_formats, format); }

  const fb::Op& op;
  Storage& storage;
  NetReader& reader;
  fb::Source source;

  /// NC4HW4 is read as NCHW, but some operators act differently on it.
  std::vector<Format> formats;

  /// What a model with fixed shapes says of each output. All are null in any other model.
  std::vector<const fb::Description*> described;

  /// A reader may change these. They start as the format of the first operand, and as the operator's table has it.
  std::vector<Format> output_formats;
  Int8Role int8_role;

  /// The operand whose format a result of broadcasting takes.
  size_t leading_operand;

  /// Options that the reader has not looked at are refused.
  mutable bool has_read_options = false;
};

using Reader = Lowering (*)(Operation& n);

/// The reader of an operator that has no options.
template <Results (*kLower)(Builder&, const Operands&)>
Lowering plain(Operation& /*n*/) {
  return kLower;
}

struct OperatorEntry {
  fb::OpType type;
  Reader read;
  Int8Role int8_role = Int8Role::kNone;
};

using OperatorTable = std::span<const OperatorEntry>;

/// Every operator that can be imported.
const std::map<fb::OpType, const OperatorEntry*>& operator_table();

}  // namespace redpoll::mnn
