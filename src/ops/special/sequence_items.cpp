#include "ops/special/sequence_items.hpp"

#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

/// Inputs: the sequence, the positions, the rows.
struct AssignItems final : DynamicOperator {
  std::string_view name() const override { return "AssignItems"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    std::vector<Tensor> items = host.memory().keep(inputs[0]).sequence();
    const Tensor& rows = inputs[2].tensor();
    Tensor zeros = host.memory().tensor(rows.dtype(), {rows.shape().begin() + 1, rows.shape().end()});
    std::fill_n(static_cast<std::byte*>(zeros.data()), zeros.bytes(), std::byte{});
    const auto* next = static_cast<const std::byte*>(rows.data());
    for (const int64_t position : TensorRef(inputs[1].tensor()).to_vector<int64_t>()) {
      if (position < 0) fail<InputError>("position {} is out of range for a sequence", position);
      host.memory().check_possible(checked_mul(position, kBytesPerListedTensor));
      if (position >= std::ssize(items)) items.resize(position + 1, zeros);
      items[position] = host.memory().copy({rows.dtype(), zeros.shape(), std::exchange(next, next + zeros.bytes())});
    }
    return {std::move(items)};
  }
};

/// Inputs: the sequence, the positions.
struct SelectItems final : DynamicOperator {
  std::string_view name() const override { return "SelectItems"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const std::vector<Tensor>& items = inputs[0].sequence();
    host.memory().check_possible(checked_mul(static_cast<int64_t>(inputs[1].tensor().size()), kBytesPerListedTensor));
    std::vector<Tensor> selected;
    for (const int64_t position : TensorRef(inputs[1].tensor()).to_vector<int64_t>()) {
      if (position < 0 || position >= std::ssize(items)) {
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
