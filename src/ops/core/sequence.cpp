#include "ops/core/sequence.hpp"

#include <functional>

#include "base/pieces.hpp"
#include "base/tensor_list.hpp"
#include "ops/core/movement.hpp"

namespace redpoll {
namespace {

using Items = std::vector<Tensor>;

struct MakeSequence final : DynamicOperator {
  std::string_view name() const override { return "MakeSequence"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    Items items;
    for (const Data& input : inputs) items.push_back(host.memory().keep(input.tensor()));
    return {std::move(items)};
  }
};

/// The other operators here, each of which is a few lines with one result.
struct Container final : DynamicOperator {
  using Function = std::function<Data(std::span<const Data> inputs, const MemoryBudget& memory)>;

  explicit Container(Function f) : function(std::move(f)) {}
  std::string_view name() const override { return "Container"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    return {host.memory().keep(function(inputs, host.memory()))};
  }

  Function function;
};

Value* add_container(Builder& b, Values inputs, Type result, Container::Function function) {
  return b.add_dynamic(std::make_shared<Container>(std::move(function)), std::move(inputs), {std::move(result)})[0];
}

Tensor scalar_of(DType dtype, int64_t value, const MemoryBudget& memory) {
  Tensor tensor = memory.tensor(dtype, {});
  TensorRef(tensor).set(0, value);
  return tensor;
}

void validate_sequence(const Value* value) {
  validate(value->type.kind == Type::Kind::kSequence, "expected a sequence, but got {}", to_string(value->type));
}

// With `may_be_end`, the position after the last item is allowed too.
int64_t resolve(const Tensor& position, int64_t length, bool may_be_end) {
  if (position.size() != 1) fail<InputError>("a position has the shape {}", to_string(position.shape()));
  const auto index = TensorRef(position).get<int64_t>(0);
  if (index < -length || index >= length + (may_be_end ? 1 : 0)) {
    fail<InputError>("position {} is out of range for a sequence of length {}", index, length);
  }
  return index < 0 ? index + length : index;
}

Tensor join_items(const Items& items, int64_t axis, bool is_new_axis, const MemoryBudget& memory) {
  if (items.empty()) fail<InputError>("an empty sequence cannot be joined");
  const int64_t rank = std::ssize(items[0].shape()) + (is_new_axis ? 1 : 0);
  if (axis < -rank || axis >= rank) fail<InputError>("axis {} is out of range for a result of rank {}", axis, rank);
  axis = (axis + rank) % rank;

  std::vector<int64_t> shape;
  int64_t total = 0;
  for (const Tensor& item : items) {
    count_work(64);
    std::vector<int64_t> own = item.shape();
    const bool fits = own.size() == items[0].shape().size() && item.dtype() == items[0].dtype();
    if (fits && is_new_axis) own.insert(own.begin() + axis, 1);
    if (fits) total = checked_add(total, std::exchange(own[axis], 0));
    if (shape.empty()) shape = own;
    if (!fits || own != shape) {
      fail<InputError>("the shapes {} and {} cannot be joined", to_string(items[0].shape()), to_string(item.shape()));
    }
  }
  shape[axis] = total;
  Tensor result = memory.tensor(items[0].dtype(), shape);
  const size_t rows = result.size() == 0 ? 0 : Extents(shape).product(0, static_cast<int>(axis));
  auto* next = static_cast<std::byte*>(result.data());
  for (size_t row = 0; row < rows; ++row) {
    count_work(8 * std::ssize(items));
    for (const Tensor& item : items) {
      const auto bytes = static_cast<int64_t>(item.bytes() / rows);
      copy_bytes(std::exchange(next, next + bytes), static_cast<const std::byte*>(item.data()) + row * bytes, bytes);
    }
  }
  return result;
}

}  // namespace

Value* make_sequence(Builder& b, DType dtype, const Values& items) {
  for (const Value* item : items) {
    validate(item->type.is_ranked_tensor() && item->dtype() == dtype, "a sequence of {} cannot hold {}", name_of(dtype),
             to_string(item->type));
  }
  return b.add_dynamic(std::make_shared<MakeSequence>(), items, {Type::sequence(dtype)})[0];
}

std::optional<Values> known_items(const Value* sequence) {
  validate_sequence(sequence);
  return sequence->made_by<MakeSequence>() != nullptr ? std::optional(sequence->producer->inputs) : std::nullopt;
}

Value* sequence_length(Builder& b, Value* sequence) {
  if (const auto items = known_items(sequence)) return b.from_dim(std::ssize(*items));
  return add_container(b, {sequence}, Type::tensor(DType::kInt64, Shape{}), [](auto inputs, const auto& memory) {
    return scalar_of(DType::kInt64, TensorList::of(inputs[0]).size(), memory);
  });
}

Value* sequence_at(Builder& b, Value* sequence, Value* position) {
  validate_integer(position, "a position");
  if (const auto items = known_items(sequence); items && position->constant) {
    return (*items)[resolve(*position->constant, std::ssize(*items), false)];
  }
  return add_container(b, {sequence, position}, Type::tensor(sequence->dtype(), std::nullopt),
                       [](auto inputs, const auto&) {
                         const TensorList& items = TensorList::of(inputs[0]);
                         return items[resolve(inputs[1].tensor(), items.size(), false)];
                       });
}

Value* sequence_insert(Builder& b, Value* sequence, Value* item, Value* position) {
  if (auto items = known_items(sequence); items && (position == nullptr || position->constant)) {
    const int64_t length = std::ssize(*items);
    items->insert(items->begin() + (position != nullptr ? resolve(*position->constant, length, true) : length), item);
    return make_sequence(b, (*items)[0]->dtype(), *items);
  }
  Values operands{sequence, item};
  if (position != nullptr) operands.push_back(position);
  // The type comes from the item: that of a sequence which was empty when its graph was specialised is a guess.
  return add_container(b, operands, Type::sequence(item->dtype()), [](auto inputs, const auto& memory) {
    const TensorList& items = TensorList::of(inputs[0]);
    const Tensor& added = inputs[1].tensor();
    const int64_t length = items.size();
    if (length > 0 && items[0].dtype() != added.dtype()) {
      fail<InputError>("a sequence of {} cannot hold {}", name_of(items[0].dtype()), name_of(added.dtype()));
    }
    memory.check_possible(length * kBytesPerListedTensor);
    return items.with(inputs.size() > 2 ? resolve(inputs[2].tensor(), length, true) : length, memory.keep(added));
  });
}

Value* sequence_erase(Builder& b, Value* sequence, Value* position) {
  if (position == nullptr) position = b.from_dim(-1);
  if (auto items = known_items(sequence); items && position->constant) {
    items->erase(items->begin() + resolve(*position->constant, std::ssize(*items), false));
    return make_sequence(b, sequence->dtype(), *items);
  }
  return add_container(b, {sequence, position}, Type::sequence(sequence->dtype()), [](auto inputs, const auto&) {
    const TensorList& items = TensorList::of(inputs[0]);
    return items.without(resolve(inputs[1].tensor(), items.size(), false));
  });
}

Value* join_sequence(Builder& b, Value* sequence, int64_t axis, bool is_new_axis) {
  if (const auto items = known_items(sequence)) return (is_new_axis ? stack : concat)(b, *items, axis);
  return add_container(
      b, {sequence}, Type::tensor(sequence->dtype(), std::nullopt),
      [=](auto inputs, const auto& memory) { return join_items(inputs[0].sequence(), axis, is_new_axis, memory); });
}

Value* make_optional(Builder& b, Value* content, Type type) {
  type.optional = true;
  type.shape.reset();
  return add_container(b, content != nullptr ? Values{content} : Values{}, std::move(type),
                       [](auto inputs, const auto&) { return inputs.empty() ? Data() : inputs[0]; });
}

Value* has_content(Builder& b, Value* optional) {
  if (!optional->type.optional) return b.scalar(DType::kBool, 1);
  return add_container(b, {optional}, Type::tensor(DType::kBool, Shape{}), [](auto inputs, const auto& memory) {
    return scalar_of(DType::kBool, inputs[0].is_none() ? 0 : 1, memory);
  });
}

Value* content_of(Builder& b, Value* optional) {
  if (!optional->type.optional) return optional;
  return add_container(b, {optional}, {.kind = optional->type.kind, .dtype = optional->dtype()},
                       [](auto inputs, const auto&) {
                         if (inputs[0].is_none()) fail<InputError>("the optional is empty");
                         return inputs[0];
                       });
}

}  // namespace redpoll
