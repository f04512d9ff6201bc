#include "ir/graph.hpp"

#include <algorithm>

#include "base/allowance.hpp"
#include "base/error.hpp"
#include "base/watch.hpp"

namespace redpoll {
namespace {

// Roughly, with what each holds on the heap and what a program makes of it.
constexpr size_t kBytesPerValue = 512;
constexpr size_t kBytesPerNode = 512;
constexpr size_t kBytesPerUse = 32;

bool is_unused(const Value* value) { return value->users.empty() && !value->is_output; }

bool is_dead(const Node& node) {
  return !node.erased && !node.binds_symbols && std::all_of(node.outputs.begin(), node.outputs.end(), is_unused);
}

void add_use(Node& node, int input) {
  Value& value = *node.inputs[input];
  node.use_numbers[input] = static_cast<int>(value.users.size());
  value.users.push_back(&node);
  value.used_as.push_back(input);
}

// The last use takes its place.
void remove_use(const Node& node, int input) {
  Value& value = *node.inputs[input];
  const int number = node.use_numbers[input];
  value.users.back()->use_numbers[value.used_as.back()] = number;
  value.users[number] = value.users.back();
  value.used_as[number] = value.used_as.back();
  value.users.pop_back();
  value.used_as.pop_back();
}

}  // namespace

std::string to_string(const Type& type) {
  if (type.kind == Type::Kind::kUnknown) return "a value of unknown type";
  if (type.holds_maps()) {
    return text("{} from {} to {}", type.kind == Type::Kind::kMap ? "map" : "sequence of maps", name_of(type.key_dtype),
                name_of(type.dtype));
  }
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

Value* Graph::add_value(Type type) {
  count_structure(kBytesPerValue);
  return unswept_.emplace_back(&values_.emplace_back(Value{
      .type = std::move(type), .users = std::pmr::vector<Node*>(&pool_), .used_as = std::pmr::vector<int>(&pool_)}));
}

Value* Graph::add_input(Type type) { return inputs_.emplace_back(add_value(std::move(type))); }

void Graph::add_output(Value* value) {
  value->is_output = true;
  outputs_.push_back(value);
}

Node& Graph::insert(Position before, std::shared_ptr<const Op> op, Values inputs, std::vector<Type> results,
                    OriginPtr origin) {
  count_structure(kBytesPerNode + inputs.size() * kBytesPerUse);
  Node& node = *nodes_.insert(before, {.op = std::move(op),
                                       .inputs = std::move(inputs),
                                       .origin = std::move(origin),
                                       .use_numbers = std::pmr::vector<int>(&pool_)});
  node.use_numbers.resize(node.inputs.size());
  for (int i = 0; i < std::ssize(node.inputs); ++i) add_use(node, i);
  for (Type& type : results) node.outputs.emplace_back(add_value(std::move(type)))->producer = &node;
  return node;
}

void Graph::add_guard(Guard guard) {
  if (!guarded_.insert(guard.condition).second) return;
  for (const Guard::Detail& detail : guard.details) count_structure<Dim>(detail.dims.size());
  guards_.push_back(std::move(guard));
}

std::vector<const Node*> Graph::replace(Value* old_value, Value* new_value) {
  if (old_value == new_value) return {};
  count_work(8 * std::ssize(old_value->users));
  for (size_t i = 0; i < old_value->users.size(); ++i) old_value->users[i]->inputs[old_value->used_as[i]] = new_value;
  // The pool frees nothing, so it is the shorter list that moves.
  if (old_value->users.size() > new_value->users.size()) {
    old_value->users.swap(new_value->users);
    old_value->used_as.swap(new_value->used_as);
  }
  for (size_t i = 0; i < old_value->users.size(); ++i) add_use(*old_value->users[i], old_value->used_as[i]);
  old_value->users.clear();
  old_value->used_as.clear();
  if (std::exchange(old_value->is_output, false)) {
    count_work(std::ssize(outputs_));
    std::replace(outputs_.begin(), outputs_.end(), old_value, new_value);
    new_value->is_output = true;
  }
  if (old_value->producer == nullptr || !is_dead(*old_value->producer)) return {};
  return erase(*old_value->producer);
}

std::vector<const Node*> Graph::erase(Node& node) {
  std::vector<const Node*> erased;
  erased.reserve(8);
  pending_.assign(1, &node);
  while (!pending_.empty()) {
    Node& next = *pending_.back();
    pending_.pop_back();
    next.erased = true;
    erased.push_back(&next);
    for (int i = 0; i < std::ssize(next.inputs); ++i) {
      Value* input = next.inputs[i];
      remove_use(next, i);
      if (is_unused(input)) input->constant.reset();
      if (input->producer != nullptr && is_dead(*input->producer)) pending_.push_back(input->producer);
    }
    next.inputs.clear();
  }
  return erased;
}

void Graph::sweep() {
  for (Node& node : nodes_) {
    if (is_dead(node)) erase(node);
  }
  for (Value* value : unswept_) {
    if (is_unused(value)) value->constant.reset();
    if (value->producer != nullptr && value->producer->erased) value->producer = nullptr;
  }
  std::erase_if(unswept_, [](const Value* value) { return value->producer == nullptr && !value->constant; });
  nodes_.remove_if([](const Node& node) { return node.erased; });
}

}  // namespace redpoll
