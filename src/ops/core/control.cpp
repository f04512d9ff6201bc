#include "ops/core/control.hpp"

#include <list>

#include "ops/builder/body.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

bool truth_of(const Data& data) {
  const Tensor& tensor = data.tensor();
  if (tensor.size() != 1) fail<InputError>("a condition has the shape {}", to_string(tensor.shape()));
  return TensorRef(tensor).get<int64_t>(0) != 0;
}

/// Inputs: the condition, then the inputs of either body.
struct If final : DynamicOperator {
  std::string_view name() const override { return "If"; }
  std::vector<std::shared_ptr<Graph>> bodies() const override { return branches; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    return host.run_body(truth_of(inputs[0]) ? 0 : 1, inputs.subspan(1));
  }

  std::vector<std::shared_ptr<Graph>> branches;
};

// One result of each trip. Small ones are packed into blocks, since millions of them would take long to free.
class LayerStack {
 public:
  LayerStack(const Type& type, const MemoryBudget& memory) : memory_(memory), list_(memory), dtype_(type.dtype) {
    for (const Dim& dim : type.shape.value_or(Shape{})) shape_.push_back(dim.is_constant() ? dim.constant() : 0);
  }

  void add(const Tensor& layer) {
    if (count_++ == 0) {
      dtype_ = layer.dtype();
      shape_ = layer.shape();
    } else if (layer.shape() != shape_ || layer.dtype() != dtype_) {
      fail<InputError>("the trips give results of the shapes {} and {}, which cannot be stacked", to_string(shape_),
                       to_string(layer.shape()));
    }
    const auto bytes = static_cast<int64_t>(layer.bytes());
    if (bytes == 0) return memory_.check_empty(std::array{count_});
    // Strings stay where their elements point.
    if (bytes > kBlockBytes / 4 || dtype_ == DType::kString) return add_block(layer, bytes);
    if (blocks_.empty() || std::cmp_greater(blocks_.back().used + bytes, blocks_.back().tensor.bytes()))
      add_block(memory_.tensor(DType::kUInt8, {std::min(8 * count_ * bytes, kBlockBytes)}), 0);
    auto& [tensor, used] = blocks_.back();
    copy_bytes(static_cast<std::byte*>(tensor.data()) + std::exchange(used, used + bytes), layer.data(), bytes);
  }

  Tensor whole() const {
    std::vector<int64_t> shape = shape_;
    shape.insert(shape.begin(), count_);
    Tensor result = memory_.tensor(dtype_, std::move(shape));
    auto* next = static_cast<std::byte*>(result.data());
    for (const auto& [tensor, used] : blocks_) copy_bytes(std::exchange(next, next + used), tensor.data(), used);
    return memory_.keep(result);
  }

 private:
  static constexpr int64_t kBlockBytes = 1 << 16;

  struct Block {
    Tensor tensor;
    int64_t used;
  };

  void add_block(Tensor tensor, int64_t used) {
    list_.grow(kBytesPerListedTensor);
    blocks_.push_back({std::move(tensor), used});
  }

  MemoryBudget memory_;
  Reservation list_;
  DType dtype_;
  std::vector<int64_t> shape_;  // Of one layer.
  int64_t count_ = 0;
  std::vector<Block> blocks_;
};

/// Inputs: the most trips, then the body's inputs from the condition on.
struct Loop final : DynamicOperator {
  std::string_view name() const override { return "Loop"; }
  std::vector<std::shared_ptr<Graph>> bodies() const override { return {body}; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const auto max_trips = TensorRef(inputs[0].tensor()).get<int64_t>(0);
    std::vector<Data> state(inputs.begin(), inputs.end());
    // Otherwise each trip that passes a borrowed sequence on would copy all its items.
    for (Data& data : state) {
      if (data.is_sequence()) data = host.memory().keep(data);
    }
    std::list<LayerStack> stacks;
    for (const Type& type : layer_types) stacks.emplace_back(type, host.memory());
    int64_t trip = 0;
    state[0] = Tensor(DType::kInt64, {}, &trip);
    for (; trip < max_trips && (!is_conditional || truth_of(state[1])); ++trip) {
      std::vector<Data> results = host.run_body(0, state);
      if (is_conditional) state[1] = std::move(results[0]);
      for (size_t i = 0; i < carried; ++i) state[2 + i] = std::move(results[1 + i]);
      for (size_t next = 1 + carried; LayerStack & stack : stacks) stack.add(results[next++].tensor());
    }
    std::vector<Data> outputs;
    for (size_t i = 0; i < carried; ++i) outputs.push_back(host.memory().keep(state[2 + i]));
    for (const LayerStack& stack : stacks) outputs.emplace_back(stack.whole());
    return outputs;
  }

  std::shared_ptr<Graph> body;
  bool is_conditional = false;
  size_t carried = 0;
  std::vector<Type> layer_types;  // Only their constant extents have a meaning outside the body.
};

Values without_constants(Values first, const Values& captured) {
  std::ranges::copy_if(captured, std::back_inserter(first), [](const Value* value) { return !value->constant; });
  return first;
}

std::shared_ptr<Graph> build_body(const Builder& outer, const std::vector<Type>& parameters, const Values& captured,
                                  const Recipe& recipe) {
  Body body(outer.memory(), outer.origin());
  Values inputs;
  for (const Type& type : parameters) inputs.push_back(body.parameter(type));
  for (const Value* value : captured) inputs.push_back(body.capture(*value));
  for (Value* output : recipe(body.builder(), inputs)) body.graph()->add_output(output);
  return body.graph();
}

// A type of the outer graph that covers both. Extents that are not the same constant become new symbols.
Type covering(Builder& b, const Type& x, const Type& y) {
  if (x.kind != y.kind || x.dtype != y.dtype || x.key_dtype != y.key_dtype) return {};
  if (x.holds_maps()) return x;
  Type type{.kind = x.kind, .optional = x.optional || y.optional, .dtype = x.dtype, .quantization = x.quantization};
  if (type.optional || !x.shape || !y.shape || x.shape->size() != y.shape->size()) return type;
  type.shape = x.shape;
  for (size_t axis = 0; axis < x.shape->size(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    if (!dim.is_constant() || dim != (*y.shape)[axis]) dim = b.new_extent();
  }
  return type;
}

// Whether `wider`, which covers `type`, says just as much.
bool is_as_precise(const Type& wider, const Type& type) {
  if (wider.kind != type.kind || wider.optional != type.optional || wider.shape.has_value() != type.shape.has_value()) {
    return false;
  }
  const auto same = [](const Dim& x, const Dim& y) { return x.is_constant() == y.is_constant(); };
  return !type.shape || std::ranges::equal(*wider.shape, *type.shape, same);
}

// TensorFlow's loops carry their weights from trip to trip. These are the places of such constants among the carried.
std::vector<size_t> unchanged_weights(const Values& carried, const Graph& body) {
  constexpr size_t kMinWeights = 64;
  std::vector<size_t> places;
  for (size_t i = 0; i < carried.size(); ++i) {
    if (carried[i]->constant && carried[i]->constant->size() >= kMinWeights &&
        body.outputs()[1 + i] == body.inputs()[2 + i])
      places.push_back(i);
  }
  return places;
}

// The same loop with those values captured, so that its body knows them at load.
Values capture_carried(Builder& b, const LoopOperands& operands, const Recipe& body,
                       const std::vector<size_t>& places) {
  const auto put_back = [&](Values values, size_t first, std::span<Value* const> moved) {
    for (size_t i = 0; i < places.size(); ++i) values.insert(values.begin() + first + places[i], moved[i]);
    return values;
  };
  const auto take_out = [&](Values values, size_t first) {
    for (size_t i = places.size(); i-- > 0;) values.erase(values.begin() + first + places[i]);
    return values;
  };
  LoopOperands fewer{operands.max_trips, operands.condition, take_out(operands.carried, 0), operands.captured};
  for (const size_t place : places) fewer.captured.push_back(operands.carried[place]);
  const Values results = loop(b, fewer, [&](Builder& inner, const Values& inputs) {
    const auto moved = inputs.end() - std::ssize(places);
    return take_out(body(inner, put_back({inputs.begin(), moved}, 2, {moved, inputs.end()})), 1);
  });
  return put_back(results, 0, std::span(fewer.captured).last(places.size()));
}

}  // namespace

Values if_then_else(Builder& b, Value* condition, const Values& captured, const Recipe& if_true,
                    const Recipe& if_false) {
  validate(condition->dtype() == DType::kBool, "the condition must be bool, but is {}", name_of(condition->dtype()));
  const auto chosen = [&] { return (truth_of(demand_constant(condition)) ? if_true : if_false)(b, captured); };
  b.require(equal(product(condition->shape()), 1), "a condition has the shape {}", {condition->shape()});
  if (condition->constant) return chosen();

  auto op = std::make_shared<If>();
  try {
    op->branches = {build_body(b, {}, captured, if_true), build_body(b, {}, captured, if_false)};
  } catch (const ModelError&) {
    return chosen();  // A branch need only be valid for the inputs that take it.
  }
  const Values& true_results = op->branches[0]->outputs();
  const Values& false_results = op->branches[1]->outputs();
  validate(true_results.size() == false_results.size(), "the branches give {} and {} results", true_results.size(),
           false_results.size());
  std::vector<Type> types;
  for (size_t i = 0; i < true_results.size(); ++i) {
    if (!types.emplace_back(covering(b, true_results[i]->type, false_results[i]->type)).is_settled()) return chosen();
  }
  return b.add_dynamic(std::move(op), without_constants({condition}, captured), std::move(types));
}

Values loop(Builder& b, const LoopOperands& operands, const Recipe& body) {
  auto op = std::make_shared<Loop>();
  op->is_conditional = operands.condition != nullptr;
  op->carried = operands.carried.size();
  if (operands.max_trips != nullptr) validate_integer(operands.max_trips, "the trip count");
  Values inputs{operands.max_trips != nullptr ? reshape(b, operands.max_trips, {}) : b.from_dim(kInt64Max),
                op->is_conditional ? reshape(b, operands.condition, {}) : b.scalar(DType::kBool, 1)};
  inputs.insert(inputs.end(), operands.carried.begin(), operands.carried.end());

  // The parameters start as precise as the first trip's values, and widen until they cover the body's results too.
  std::vector<Type> parameters{Type::tensor(DType::kInt64, Shape{})};
  for (size_t i = 1; i < inputs.size(); ++i) parameters.push_back(covering(b, inputs[i]->type, inputs[i]->type));
  for (bool widened = true; std::exchange(widened, false);) {
    op->body = build_body(b, parameters, operands.captured, body);
    validate(op->body->outputs().size() > op->carried, "the body gives too few results");
    if (const std::vector<size_t> places = unchanged_weights(operands.carried, *op->body); !places.empty())
      return capture_carried(b, operands, body, places);
    for (size_t i = op->is_conditional ? 1 : 2; i < parameters.size(); ++i) {
      Type wider = covering(b, parameters[i], op->body->outputs()[i - 1]->type);
      widened = widened || !is_as_precise(wider, parameters[i]);
      parameters[i] = std::move(wider);
    }
  }

  std::vector<Type> results(parameters.begin() + 2, parameters.end());
  for (const Value* layer : std::span(op->body->outputs()).subspan(1 + op->carried)) {
    op->layer_types.push_back(layer->type);
    Type& stacked = results.emplace_back(covering(b, layer->type, layer->type));
    if (stacked.shape) stacked.shape->insert(stacked.shape->begin(), b.new_extent());
  }
  return b.add_dynamic(std::move(op), without_constants(std::move(inputs), operands.captured), std::move(results));
}

}  // namespace redpoll
