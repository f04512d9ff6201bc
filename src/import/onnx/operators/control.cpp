// Branches, loops, sequences and optionals.
#include "ops/core/control.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/sequence.hpp"

namespace redpoll::onnx {
namespace {

Values joined(Values first, std::span<Value* const> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values lower_if(Builder& b, const Operation& n) {
  return if_then_else(b, n[0], n.captures(), n.body("then_branch"), n.body("else_branch"));
}

// A body may declare the trip number or the condition as a vector of one element, and is then given that.
Recipe loop_body(const Operation& n) {
  std::array<Shape, 2> shapes;
  const std::vector<DeclaredType>& declared = n.graph("body").inputs;
  for (size_t i = 0; i < std::min(shapes.size(), declared.size()); ++i) {
    if (const auto& shape = declared[i].info.shape; shape && shape->size() == 1) shapes[i] = {1};
  }
  return [body = n.body("body"), shapes](Builder& b, Values inputs) {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const auto shaped = [shape = shapes[i]](Builder& builder, const Values& x) {
        return Values{reshape(builder, x[0], shape)};
      };
      if (!shapes[i].empty()) inputs[i] = lower(b, {inputs[i]}, 1, shaped)[0];
    }
    return body(b, inputs);
  };
}

Values lower_loop(Builder& b, const Operation& n) {
  // A loop with no condition of its own still ends when its body says so, as in the engines that models come from.
  return loop(
      b, {n.optional(0), n.optional(1) != nullptr ? n[1] : b.scalar(DType::kBool, 1), n.inputs_from(2), n.captures()},
      loop_body(n));
}

// `scanned` are walked along their first axes.
Values scan(Builder& b, const Values& states, const Values& scanned, const Values& captured, const Recipe& body) {
  validate(!scanned.empty(), "there is nothing to scan");
  for (const Value* x : scanned)
    b.require_equal(x->dim(0), scanned[0]->dim(0), "the scanned inputs have the lengths {} and {}",
                    {scanned[0]->dim(0), x->dim(0)});
  const auto step = [body, first = states.size(), count = scanned.size()](Builder& builder, const Values& inputs) {
    Values operands(inputs.begin() + 2, inputs.end());
    for (Value*& x : std::span(operands).subspan(first, count)) x = gather(builder, x, inputs[0], 0);
    return joined({inputs[1]}, body(builder, operands));
  };
  return loop(b, {b.from_dim(scanned[0]->dim(0)), nullptr, states, joined(scanned, captured)}, step);
}

int64_t entry_of(const std::vector<int64_t>& list, size_t index) { return index < list.size() ? list[index] : 0; }

size_t state_count(const Operation& n, const Values& inputs) {
  const int64_t count = n.integer("num_scan_inputs");
  validate(count >= 1 && count <= std::ssize(inputs), "{} of {} inputs cannot be scanned", count, inputs.size());
  return inputs.size() - count;
}

// Zeros after the first operand, up to the length that is the second.
Values pad_to_length(Builder& b, const Values& operands) {
  Shape after(operands[0]->rank(), 0);
  after[0] = b.dim(operands[1]) - operands[0]->dim(0);
  return {pad(b, operands[0], Shape(after.size(), 0), after)};
}

// In version 8 every operand has a batch axis in front, and each row may have a length of its own.
Values lower_batched_scan(Builder& b, const Operation& n) {
  Values inputs = n.inputs_from(1);
  const size_t first = state_count(n, inputs);
  const size_t last = inputs.size();
  inputs.push_back(
      n.optional(0) != nullptr ? n[0] : broadcast_to(b, b.from_dim(inputs[first]->dim(1)), {inputs[first]->dim(0)}));
  const auto row = [body = n.body("body"), directions = n.integers("directions"), first, last](Builder& builder,
                                                                                               const Values& all) {
    const Dim length = builder.dim(all[last]);
    builder.require(less_equal(0, length), "a sequence has the length {}", {length});
    Values scanned;
    for (size_t i = first; i < last; ++i) {
      Value* x = slice_axis(builder, all[i], 0, 0, length);
      scanned.push_back(entry_of(directions, i - first) != 0 ? flip(builder, x, 0) : x);
    }
    Values results = scan(builder, joined({}, std::span(all).first(first)), scanned,
                          joined({}, std::span(all).subspan(last + 1)), body);
    for (Value*& stacked : std::span(results).subspan(first))
      stacked = lower(builder, {stacked, builder.from_dim(all[first]->dim(0))}, 1, pad_to_length)[0];
    return results;
  };
  return scan(b, {}, inputs, n.captures(), row);
}

Values lower_scan(Builder& b, const Operation& n) {
  if (n.version() < 9) return lower_batched_scan(b, n);
  Values states = n.inputs_from(0);
  Values scanned = joined({}, std::span(states).subspan(state_count(n, states)));
  states.resize(states.size() - scanned.size());
  for (size_t i = 0; i < scanned.size(); ++i) {
    scanned[i] = move_axis(b, scanned[i], entry_of(n.integers("scan_input_axes"), i), 0);
    if (entry_of(n.integers("scan_input_directions"), i) != 0) scanned[i] = flip(b, scanned[i], 0);
  }
  Values results = scan(b, states, scanned, n.captures(), n.body("body"));
  for (size_t i = 0; states.size() + i < results.size(); ++i) {
    const auto arrange = [axis = entry_of(n.integers("scan_output_axes"), i),
                          reverse = entry_of(n.integers("scan_output_directions"), i) != 0](Builder& builder,
                                                                                            const Values& x) {
      return Values{move_axis(builder, reverse ? flip(builder, x[0], 0) : x[0], 0, axis)};
    };
    results[states.size() + i] = lower(b, {results[states.size() + i]}, 1, arrange)[0];
  }
  return results;
}

Values lower_sequence_map(Builder& b, const Operation& n) {
  Values collected;
  for (const DeclaredType& output : n.graph("body").outputs)
    collected.push_back(make_sequence(b, output.info.dtype.value_or(DType::kFloat32), {}));
  const Values own = n.inputs_from(0);
  const auto step = [body = n.body("body"), outputs = std::ssize(collected), count = own.size()](Builder& builder,
                                                                                                 const Values& inputs) {
    Values operands(inputs.begin() + 2 + outputs, inputs.end());
    for (Value*& x : std::span(operands).first(count))
      x = x->type.kind == Type::Kind::kSequence ? sequence_at(builder, x, inputs[0]) : x;
    Values results{inputs[1]};
    for (Value* item : body(builder, operands)) {
      results.push_back(lower(builder, {inputs[1 + results.size()], item}, 1, [](Builder& inner, const Values& pair) {
        return Values{sequence_insert(inner, pair[0], pair[1], nullptr)};
      })[0]);
    }
    return results;
  };
  return loop(b, {sequence_length(b, n[0]), nullptr, collected, joined(own, n.captures())}, step);
}

Values lower_sequence_empty(Builder& b, const Operation& n) {
  return {make_sequence(b, n.dtype("dtype", DType::kFloat32), {})};
}
Values lower_sequence_construct(Builder& b, const Operation& n) {
  return {make_sequence(b, n[0]->dtype(), n.inputs_from(0))};
}
Values lower_sequence_length(Builder& b, const Operation& n) { return {sequence_length(b, n[0])}; }
Values lower_sequence_at(Builder& b, const Operation& n) { return {sequence_at(b, n[0], n[1])}; }
Values lower_sequence_insert(Builder& b, const Operation& n) { return {sequence_insert(b, n[0], n[1], n.optional(2))}; }
Values lower_sequence_erase(Builder& b, const Operation& n) { return {sequence_erase(b, n[0], n.optional(1))}; }
Values lower_sequence_join(Builder& b, const Operation& n) {
  return {join_sequence(b, n[0], n.integer("axis"), n.flag("new_axis"))};
}

Values lower_split_to_sequence(Builder& b, const Operation& n) {
  constexpr int64_t kMaxPieces = 1 << 16;
  Value* x = n[0];
  const int64_t axis = n.integer("axis", 0);
  if (n.optional(1) != nullptr && n[1]->rank() > 0)
    return {make_sequence(b, x->dtype(), split(b, x, axis, to_shape(demand_integers(n[1]))))};
  const int64_t size = n.optional(1) != nullptr ? demand_integers(n[1])[0] : 1;
  validate(size > 0, "pieces cannot have the size {}", size);
  const int64_t length = x->dim(axis).is_constant() ? x->dim(axis).constant() : demand_extents(x)[x->axis(axis)];
  if (length / size > kMaxPieces) fail<LimitError>("a tensor is split into more than {} pieces", kMaxPieces);
  Shape sizes(length / size, size);
  if (length % size > 0) sizes.emplace_back(length % size);
  Values pieces = split(b, x, axis, sizes);
  // The specification ignores keepdims beside a size, but PyTorch writes its unbind with the size 1.
  if (!n.flag("keepdims", true) && std::min(size, length) == 1) {
    for (Value*& piece : pieces) piece = squeeze(b, piece, {axis});
  }
  return {make_sequence(b, x->dtype(), pieces)};
}

Values lower_optional(Builder& b, const Operation& n) {
  if (n.optional(0) != nullptr) return {make_optional(b, n[0], n[0]->type)};
  const TensorInfo& info = n.type("type").info;
  const DType dtype = info.dtype.value_or(DType::kFloat32);
  return {make_optional(b, nullptr, info.is_sequence ? Type::sequence(dtype) : Type::tensor(dtype, std::nullopt))};
}

Values lower_has_element(Builder& b, const Operation& n) {
  return {n.optional(0) != nullptr ? has_content(b, n[0]) : b.scalar(DType::kBool, 0)};
}

Values lower_get_element(Builder& b, const Operation& n) { return {content_of(b, n[0])}; }

constexpr OperatorEntry kControlTable[] = {
    {"ConcatFromSequence", lower_sequence_join, "axis new_axis"},
    {"If", lower_if, "else_branch then_branch"},
    {"Loop", lower_loop, "body"},
    {"Optional", lower_optional, "type"},
    {"OptionalGetElement", lower_get_element},
    {"OptionalHasElement", lower_has_element},
    {"Scan", lower_scan,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
    {"SequenceAt", lower_sequence_at},
    {"SequenceConstruct", lower_sequence_construct},
    {"SequenceEmpty", lower_sequence_empty, "dtype"},
    {"SequenceErase", lower_sequence_erase},
    {"SequenceInsert", lower_sequence_insert},
    {"SequenceLength", lower_sequence_length},
    {"SequenceMap", lower_sequence_map, "body"},
    {"SplitToSequence", lower_split_to_sequence, "axis keepdims"},
};

}  // namespace

OperatorTable control_operators() { return kControlTable; }

}  // namespace redpoll::onnx
