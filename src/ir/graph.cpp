#include "ir/graph.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace redpoll {
namespace {

bool is_unused(const Value* value) { return value->users.empty() && !value->is_output; }

bool is_dead(const Node& node) {
  return !node.erased && !node.binds_symbols && std::all_of(node.outputs.begin(), node.outputs.end(), is_unused);
}

}  // namespace

std::string to_string(const Type& type) {
  if (type.kind == Type::Kind::kUnknown) return "a value of unknown type";
  return text("{}{}{}{}", type.optional ? "optional " : "", type.kind == Type::Kind::kSequence ? "sequence of " : "",
              name_of(type.dtype), type.shape ? to_string(*type.shape) : "");
}

std::string to_string(const Origin& origin) { return text("{} node '{}'", origin.op, origin.node); }

const Shape& Value::shape() const {
  if (!type.is_ranked_tensor()) fail<ModelError>("expected a tensor, but got {}", to_string(type));
  return *type.shape;
}

int Value::axis(int64_t axis) const {
  validate(axis >= -rank() && axis < rank(), "axis {} is out of range for a tensor of rank {}", axis, rank());
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

std::vector<Type> Node::output_types() const {
  std::vector<Type> types;
  for (const Value* value : outputs) types.push_back(value->type);
  return types;
}

std::string Guard::explain() const {
  std::string result;
  std::string_view rest = message;
  for (const Detail& detail : details) {
    const size_t hole = rest.find("{}");
    result += rest.substr(0, hole);
    result += detail.is_shape ? to_string(detail.dims) : to_string(detail.dims[0]);
    rest.remove_prefix(hole + 2);
  }
  return result += rest;
}

Value* Graph::add_value(Type type) { return &values_.emplace_back(Value{.type = std::move(type)}); }

Value* Graph::add_input(Type type) { return inputs_.emplace_back(add_value(std::move(type))); }

void Graph::add_output(Value* value) {
  value->is_output = true;
  outputs_.push_back(value);
}

Node& Graph::insert(Position before, std::shared_ptr<const Op> op, Values inputs, std::vector<Type> results,
                    OriginPtr origin) {
  Node& node = *nodes_.insert(before, {.op = std::move(op), .inputs = std::move(inputs), .origin = std::move(origin)});
  for (Value* input : node.inputs) input->users.push_back(&node);
  for (Type& type : results) node.outputs.emplace_back(add_value(std::move(type)))->producer = &node;
  return node;
}

void Graph::add_guard(Guard guard) {
  if (guarded_.insert(guard.condition).second) guards_.push_back(std::move(guard));
}

std::vector<const Node*> Graph::replace(Value* old_value, Value* new_value) {
  if (old_value == new_value) return {};
  for (Node* user : std::exchange(old_value->users, {})) {
    *std::find(user->inputs.begin(), user->inputs.end(), old_value) = new_value;
    new_value->users.push_back(user);
  }
  if (std::exchange(old_value->is_output, false)) {
    std::replace(outputs_.begin(), outputs_.end(), old_value, new_value);
    new_value->is_output = true;
  }
  if (old_value->producer == nullptr || !is_dead(*old_value->producer)) return {};
  return erase(*old_value->producer);
}

std::vector<const Node*> Graph::erase(Node& node) {
  std::vector<const Node*> erased;
  std::vector<Node*> pending{&node};
  while (!pending.empty()) {
    Node& next = *pending.back();
    pending.pop_back();
    next.erased = true;
    erased.push_back(&next);
    for (Value* input : std::exchange(next.inputs, {})) {
      input->users.erase(std::find(input->users.begin(), input->users.end(), &next));
      if (is_unused(input)) input->constant.reset();
      if (input->producer != nullptr && is_dead(*input->producer)) pending.push_back(input->producer);
    }
  }
  return erased;
}

void Graph::sweep() {
  for (Node& node : nodes_) {
    if (is_dead(node)) erase(node);
  }
  for (Value& value : values_) {
    if (is_unused(&value)) value.constant.reset();
    if (value.producer != nullptr && value.producer->erased) value.producer = nullptr;
  }
  nodes_.remove_if([](const Node& node) { return node.erased; });
}

}  // namespace redpoll
