#include "ops/builder/builder.hpp"

#include <algorithm>

#include "base/allowance.hpp"
#include "ops/builder/deferred.hpp"

namespace redpoll {
namespace {

// Shapes, axes and paddings have at most two elements per axis.
constexpr int64_t kMaxSymbolicElements = 64;

// Folding may give results up to these sizes, and among the passes also any that is no larger than its operands.
constexpr int64_t kMaxSmallElements = 4096;
constexpr int64_t kMaxExpandedElements = int64_t{1} << 22;

bool can_hold_dims(DType dtype) { return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool; }

bool has_at_most(const Type& type, int64_t count) {
  return type.is_ranked_tensor() && is_constant(*type.shape) && checked_count(constant_extents(*type.shape)) <= count;
}

/// Writes Dims into a tensor.
struct WriteDims final : Operator {
  explicit WriteDims(Shape dims) : elements(std::move(dims)) {}
  std::string_view name() const override { return "Shape"; }
  bool is_foldable() const override { return is_constant(elements); }

  void evaluate(const Call& call) const override {
    for (int64_t i = 0; i < std::ssize(elements); ++i) call.output().set(i, call.dims(elements[i]));
  }

  Shape elements;
};

/// Passes a tensor on. Its purpose is the symbols in its output's elements, which the executor binds.
struct ReadDims final : DynamicOperator {
  std::string_view name() const override { return "ReadDims"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    return {host.memory().keep(inputs[0])};
  }
};

std::vector<Tensor> evaluate_now(const Operator& op, std::vector<TensorRef> refs, std::span<const Type> results,
                                 const MemoryBudget& memory) {
  std::vector<Tensor> outputs;
  for (const Type& type : results) {
    outputs.push_back(memory.tensor(type.dtype, constant_extents(*type.shape).to_vector()));
    const auto bytes = static_cast<int64_t>(outputs.back().bytes());
    Allowance::spend(Cost::kFolded, bytes);
    count_work(bytes);
  }
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.size() == 0; })) return outputs;

  const size_t inputs = refs.size();
  for (const Tensor& output : outputs) refs.emplace_back(output);
  std::vector<const TensorRef*> pointers;
  pointers.reserve(refs.size());
  for (const TensorRef& ref : refs) pointers.push_back(&ref);
  DimValues no_symbols;
  const Call call{std::span(pointers).first(inputs), std::span(pointers).last(outputs.size()), no_symbols};
  const Reservation working(memory, op.working_bytes(call));
  try {
    op.evaluate(call);
  } catch (const InputError& error) {
    throw ModelError(error.what());  // These inputs are the model's own.
  }
  for (Tensor& output : outputs) output = memory.keep(output);
  return outputs;
}

}  // namespace

Value* Builder::constant(Tensor tensor) {
  check_rank(tensor.shape().size());
  if (tensor.size() == 0) memory_.check_empty(tensor.shape());
  Value* value = graph_.add_value(Type::tensor(tensor.dtype(), to_shape(tensor.shape())));
  value->constant = std::move(tensor);
  return value;
}

Value* Builder::scalar(DType dtype, double value) {
  const Tensor tensor = memory_.tensor(dtype, {});
  TensorRef(tensor).set(0, value);
  return constant(tensor);
}

Value* Builder::integers(std::span<const int64_t> values) {
  return constant(memory_.copy(Tensor::view(values, {std::ssize(values)})));
}

Value* Builder::from_dims(DType dtype, const Extents& shape, Shape elements) {
  for (const Dim& element : elements) {
    if (dtype != DType::kInt32 || element.is_constant()) continue;
    require(both(less_equal(INT32_MIN, element), less_equal(element, INT32_MAX)), "{} does not fit in int32",
            {element});
  }
  Value* value = add(std::make_shared<WriteDims>(elements), {}, dtype, to_shape(shape));
  if (!value->constant && can_hold_dims(dtype)) value->elements = std::move(elements);
  return value;
}

Value* Builder::from_dims(const Shape& elements) { return from_dims(DType::kInt64, {std::ssize(elements)}, elements); }

Value* Builder::add(std::shared_ptr<const Operator> op, Values inputs, DType dtype, Shape shape) {
  std::vector<Type> results;
  results.push_back(Type::tensor(dtype, std::move(shape)));
  return add(std::move(op), std::move(inputs), std::move(results))[0];
}

Values Builder::add(std::shared_ptr<const Operator> op, Values inputs, std::vector<Type> results) {
  for (const Type& type : results) {
    check_rank(type.shape->size());
    for (const Dim& extent : *type.shape) require_extent(extent, *type.shape);
  }
  if (!op->takes_strings()) {
    for (const Value* input : inputs) validate(input->dtype() != DType::kString, "an operand cannot hold strings");
    for (const Type& type : results) validate(type.dtype != DType::kString, "a result cannot hold strings");
  }
  if (would_fold(*op, inputs, results)) {
    std::vector<TensorRef> operands;
    operands.reserve(inputs.size() + results.size());
    for (const Value* input : inputs) operands.emplace_back(*input->constant);
    Values folded;
    for (Tensor& tensor : evaluate_now(*op, std::move(operands), results, memory_))
      folded.push_back(constant(std::move(tensor)));
    return folded;
  }
  if (Value* moved = move_elements(*op, inputs, results[0])) return {moved};
  return add_unfolded(std::move(op), std::move(inputs), std::move(results)).outputs;
}

bool Builder::would_fold(const Op& op, const Values& inputs, std::span<const Type> results) const {
  int64_t operand_elements = 0;
  for (const Value* input : inputs) {
    if (!input->constant) return false;
    operand_elements += static_cast<int64_t>(input->constant->size());
  }
  const int64_t limit =
      folding_ == Folding::kSmall ? kMaxSmallElements : std::max(operand_elements, kMaxExpandedElements);
  const auto* plain = dynamic_cast<const Operator*>(&op);
  if (plain == nullptr || !plain->is_foldable()) return false;
  // Folding 16-bit arithmetic before widen_halves has seen it would round each result.
  const bool would_round = std::ranges::any_of(results, [](const Type& type) { return is_half(type.dtype); }) &&
                           !plain->moves(0) && !plain->depends_on_width();
  return !(would_round && folding_ == Folding::kSmall) &&
         std::ranges::all_of(results, [&](const Type& type) { return has_at_most(type, limit); });
}

// Runs a data-moving operator on the positions of its inputs' elements, and looks the results up.
Value* Builder::move_elements(const Operator& op, const Values& inputs, const Type& result) {
  if (!op.moves(0) || !op.is_foldable() || !can_hold_dims(result.dtype)) return nullptr;
  if (!has_at_most(result, kMaxSymbolicElements)) return nullptr;
  Shape pool;
  std::vector<Tensor> operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!op.moves(i)) {
      if (!inputs[i]->constant) return nullptr;
      operands.push_back(*inputs[i]->constant);
      continue;
    }
    const std::optional<Shape> elements = known_elements(inputs[i]);
    if (!elements) return nullptr;
    Tensor& positions = operands.emplace_back(DType::kInt64, constant_extents(inputs[i]->shape()).to_vector());
    int64_t next = std::ssize(pool);
    for (int64_t& position : positions.values<int64_t>()) position = next++;
    pool.insert(pool.end(), elements->begin(), elements->end());
  }
  const Tensor picked = evaluate_now(op, std::vector<TensorRef>(operands.begin(), operands.end()),
                                     std::array{Type::tensor(DType::kInt64, result.shape)}, memory_)[0];
  Shape elements;
  for (const int64_t position : picked.values<int64_t>()) elements.push_back(pool[position]);
  return from_dims(result.dtype, Extents(picked.shape()), std::move(elements));
}

Node& Builder::add_unfolded(std::shared_ptr<const Op> op, Values inputs, std::vector<Type> results) {
  return graph_.insert(place_, std::move(op), std::move(inputs), std::move(results), origin_);
}

Values Builder::add_dynamic(std::shared_ptr<const DynamicOperator> op, Values inputs, std::vector<Type> results) {
  const bool has_symbols =
      std::ranges::any_of(results, [](const Type& type) { return type.shape && !is_constant(*type.shape); });
  Node& node = add_unfolded(std::move(op), std::move(inputs), std::move(results));
  node.binds_symbols = has_symbols;
  return node.outputs;
}

void Builder::require(const Dim& condition, std::string_view message, Details details) {
  if (condition == 1) return;
  Guard guard{condition, message, {}, origin_};
  for (const auto& [dim, shape] : details)
    guard.details.push_back({shape != nullptr ? *shape : Shape{dim}, shape != nullptr});
  if (condition == 0) throw ModelError(guard.explain());
  graph_.add_guard(std::move(guard));
}

Dim Builder::require_equal(const Dim& a, const Dim& b, std::string_view message, Details details) {
  require(equal(a, b), message, details);
  return std::min(a, b, DimOrder{});
}

void Builder::require_extent(const Dim& extent, const Shape& shape) {
  if (extent.lower() >= 0) return;
  require(less_equal(0, extent), "the result would have a negative extent: {}", {shape});
  extent.expr()->lower = 0;  // Every run that gets past the guard has this bound.
}

Shape Builder::dims(Value* value) {
  validate_integer(value, "a shape, size or bound");
  if (auto elements = known_elements(value)) return *std::move(elements);
  if (const auto found = read_.find(value); found != read_.end()) return found->second;
  const int64_t count = checked_count(demand_extents(value));
  validate(count <= kMaxSymbolicElements, "a shape or list of sizes has {} elements", count);
  if (value->constant) return to_shape(TensorRef(*value->constant).to_vector<int64_t>());

  Shape symbols;
  for (int64_t i = 0; i < count; ++i) symbols.push_back(graph_.dims()->symbol({}, kInt64Min, kInt64Max));
  Value* read = add_dynamic(std::make_shared<ReadDims>(), {value}, {value->type})[0];
  read->elements = symbols;
  read->producer->binds_symbols = true;
  return read_[value] = symbols;
}

Dim Builder::dim(Value* value) {
  const Shape elements = dims(value);
  validate(elements.size() == 1, "expected one integer, but got {}", to_string(value->type));
  return elements[0];
}

std::optional<Shape> known_elements(const Value* value) {
  if (!value->constant) return value->elements;
  if (!can_hold_dims(value->dtype()) || value->constant->size() > kMaxSymbolicElements) return std::nullopt;
  return to_shape(TensorRef(*value->constant).to_vector<int64_t>());
}

std::optional<double> known_scalar(const Value* value) {
  if (!value->constant || value->constant->size() != 1) return std::nullopt;
  return TensorRef(*value->constant).get<double>(0);
}

Extents constant_extents(const Shape& shape) { return DimValues()(shape); }

void validate_same_dtype(const Value* a, const Value* b) {
  validate(a->dtype() == b->dtype(), "the operands must have one type, but are {} and {}", name_of(a->dtype()),
           name_of(b->dtype()));
}

void validate_float(const Value* value) {
  validate(is_float(value->dtype()), "the operand must be floating-point, but is {}", name_of(value->dtype()));
}

void validate_integer(const Value* value, std::string_view role) {
  validate(is_integer(value->dtype()), "{} must be an integer, but is {}", role, name_of(value->dtype()));
}

}  // namespace redpoll
