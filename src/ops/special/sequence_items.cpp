#include "ops/special/sequence_items.hpp"

#include "base/pieces.hpp"
#include "base/tensor_list.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

/// Inputs: the sequence, the positions, the rows.
struct AssignItems final : DynamicOperator {
  std::string_view name() const override { return "AssignItems"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const MemoryBudget& memory = host.memory();
    Data result = memory.keep(inputs[0]);
    const Tensor& rows = inputs[2].tensor();
    Tensor zeros = memory.tensor(rows.dtype(), {rows.shape().begin() + 1, rows.shape().end()});
    fill_bytes(zeros.data(), 0, static_cast<int64_t>(zeros.bytes()));
    const auto* next = static_cast<const std::byte*>(rows.data());
    for (const int64_t position : TensorRef(inputs[1].tensor()).to_vector<int64_t>()) {
      if (position < 0) fail<InputError>("position {} is out of range for a sequence", position);
      memory.check_possible(checked_mul(position, kBytesPerListedTensor));
      for (int64_t size = TensorList::of(result).size(); size <= position; ++size)
        result = TensorList::of(result).with(size, zeros);
      result = TensorList::of(result).replacing(
          position, memory.copy({rows.dtype(), zeros.shape(), std::exchange(next, next + zeros.bytes())}));
    }
    return {std::move(result)};
  }
};

/// Inputs: the sequence, the positions.
struct SelectItems final : DynamicOperator {
  std::string_view name() const override { return "SelectItems"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const TensorList& items = TensorList::of(inputs[0]);
    host.memory().check_possible(checked_mul(static_cast<int64_t>(inputs[1].tensor().size()), kBytesPerListedTensor));
    std::vector<Tensor> selected;
    for (const int64_t position : TensorRef(inputs[1].tensor()).to_vector<int64_t>()) {
      if (position < 0 || position >= items.size()) {
        fail<InputError>("position {} is out of range for a sequence of length {}", position, items.size());
      }
      selected.push_back(host.memory().keep(items[position]));
    }
    return {std::move(selected)};
  }
};

void validate_operands(const Value* sequence, const Value* positions) {
  validate(sequence->type.kind == Type::Kind::kSequence, "expected a sequence, but got {}", to_string(sequence->type));
  validate_integer(positions, "a position");
}

}  // namespace

Value* assign_items(Builder& b, Value* sequence, Value* positions, Value* rows) {
  validate_operands(sequence, positions);
  return b.add_dynamic(std::make_shared<AssignItems>(), {sequence, reshape(b, positions, {rows->dim(0)}), rows},
                       {Type::sequence(rows->dtype())})[0];
}

Value* select_items(Builder& b, Value* sequence, Value* positions) {
  validate_operands(sequence, positions);
  return b.add_dynamic(std::make_shared<SelectItems>(), {sequence, reshape(b, positions, {positions->dim(0)})},
                       {sequence->type})[0];
}

}  // namespace redpoll
