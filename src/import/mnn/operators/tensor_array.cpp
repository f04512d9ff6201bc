// Tensor arrays are sequences. Each operator takes a handle first and the contents last, and only the contents count.
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/sequence.hpp"
#include "ops/special/sequence_items.hpp"

namespace redpoll::mnn {
namespace {

Value* contents(const Operands& x) { return x[x.values.size() - 1]; }

// Items that are never written are zeros.
Lowering read_create(Operation& n) {
  const auto& options = n.options<fb::TensorArray>();
  n.set_format(n.op.format());
  return [dtype = dtype_from(options.element()), stored = integers_of(options.item_shape())](Builder& b,
                                                                                             const Operands& x) {
    Shape shape{first_integer(b, x[0])};
    for (const int64_t extent : stored) shape.emplace_back(std::max<int64_t>(extent, 0));
    Value* array = make_sequence(b, dtype, {});
    if (shape[0] != 0) array = assign_items(b, array, iota(b, shape[0]), filled(b, dtype, shape, 0));
    return Values{array, array};
  };
}

Results lower_size(Builder& b, const Operands& x) {
  return reshape(b, as_int32(b, sequence_length(b, contents(x))), {1});
}
Results lower_read(Builder& b, const Operands& x) { return sequence_at(b, contents(x), x[1]); }
Results lower_write(Builder& b, const Operands& x) {
  return assign_items(b, contents(x), x[1], unsqueeze(b, x[2], {0}));
}
Results lower_scatter(Builder& b, const Operands& x) { return assign_items(b, contents(x), x[1], x[2]); }
Results lower_gather(Builder& b, const Operands& x) {
  return join_sequence(b, select_items(b, contents(x), x[1]), 0, true);
}
Results lower_insert(Builder& b, const Operands& x) { return sequence_insert(b, contents(x), x[2], x[1]); }
Results lower_erase(Builder& b, const Operands& x) { return sequence_erase(b, contents(x), x[1]); }

// The result has the format of this operand.
template <Results (*kLower)(Builder&, const Operands&), size_t kOperand>
Lowering like(Operation& n) {
  n.find<fb::TensorArray>();  // They only repeat those of the array.
  n.set_format(n.format(kOperand));
  return kLower;
}

// Operands: the handle, a tensor, and the sizes of its pieces, or one size for all.
Lowering read_array_split(Operation& n) {
  constexpr int64_t kMaxPieces = 1 << 16;
  const auto& options = n.options<fb::TensorArray>();
  n.set_format(n.format(1));
  return [axis = options.axis(), keep_axis = options.keep_axis()](Builder& b, const Operands& x) {
    Shape sizes = to_shape(demand_integers(x[2]));
    const bool is_even = sizes.size() == 1;
    if (is_even) {
      const int64_t size = sizes[0].constant();
      const int64_t length = demand_extents(x[1])[x[1]->axis(axis)];
      validate(size > 0 && length / size <= kMaxPieces, "an axis of length {} cannot have pieces of {}", length, size);
      sizes.assign(length / size, size);
      if (length % size > 0) sizes.emplace_back(length % size);
    }
    Values pieces = split(b, x[1], axis, sizes);
    for (Value*& piece : pieces) piece = is_even && !keep_axis ? squeeze(b, piece, {axis}) : piece;
    return make_sequence(b, x[1]->dtype(), pieces);
  };
}

Lowering read_join(Operation& n) {
  const auto& options = n.options<fb::TensorArray>();
  n.set_format(n.format(1));
  return [axis = options.axis(), is_new = options.new_axis()](Builder& b, const Operands& x) {
    return join_sequence(b, contents(x), axis, is_new);
  };
}

constexpr OperatorEntry kTensorArrayTable[] = {
    {OpType::TensorArray, read_create},
    {OpType::TensorArrayConcat, read_join},
    {OpType::TensorArrayErase, like<lower_erase, 2>},
    {OpType::TensorArrayGather, like<lower_gather, 2>},
    {OpType::TensorArrayInsert, like<lower_insert, 2>},
    {OpType::TensorArrayRead, like<lower_read, 2>},
    {OpType::TensorArrayScatter, like<lower_scatter, 2>},
    {OpType::TensorArraySize, like<lower_size, 1>},
    {OpType::TensorArraySplit, read_array_split},
    {OpType::TensorArrayWrite, like<lower_write, 2>},
};

}  // namespace

OperatorTable tensor_array_operators() { return kTensorArrayTable; }

}  // namespace redpoll::mnn
