#include "runtime/specializer.hpp"

#include "base/allowance.hpp"
#include "base/tensor_list.hpp"
#include "ops/builder/body.hpp"
#include "runtime/plan.hpp"

namespace redpoll {
namespace {

using Need = Deferred::Need;

// Each variant packs weights of its own. A model usually has one or two.
constexpr size_t kMaxVariants = 8;

// A variant ends in the next part that had to wait, so a series of them nests. Each level takes about 2 KiB of stack.
class Nesting {
 public:
  Nesting() {
    if (depth == kMaxDepth) fail<LimitError>("more than {} ranks in a row depend on the data", kMaxDepth);
    ++depth;
  }
  ~Nesting() { --depth; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  static constexpr int kMaxDepth = 256;
  static inline thread_local int depth = 0;
};

DType item_dtype(const Value& declared, const Data& sequence) {
  const TensorList& items = TensorList::of(sequence);
  return items.size() == 0 ? declared.dtype() : items[0].dtype();
}

// The type that `data` turns out to have, with any extents that are not needed left open.
Type observed_type(const Value& declared, Need need, const Data& data, Builder& builder) {
  if (data.is_tensor()) {
    Shape shape = to_shape(data.tensor().shape());
    for (Dim& dim : shape) dim = need == Need::kRank ? builder.new_extent() : dim;
    return Type::tensor(data.tensor().dtype(), std::move(shape));
  }
  if (data.is_none()) return {.kind = Type::Kind::kTensor, .optional = true};
  if (data.is_map()) {
    const auto& [keys, values] = data.map();
    return Type::map(keys.dtype(), values.dtype(), values.shape().size() == 2);
  }
  return Type::sequence(item_dtype(declared, data));
}

}  // namespace

struct Specializer::Variant {
  std::vector<size_t> fed;  // The inputs that did not become constants.
  std::unique_ptr<Plan> plan;
};

Specializer::Specializer(const Node& node, Target target)
    : op_(std::static_pointer_cast<const Deferred>(node.op)),
      origin_(node.origin),
      target_(std::move(target)),
      model_bytes_(Allowance::model_bytes()),
      variants_(kMaxVariants) {
  for (const Value* input : node.inputs) declared_.push_back({input->type, input->constant, input->elements});
}

std::vector<Data> Specializer::run(std::span<const Data> inputs) const {
  const Nesting nesting;
  const auto variant = variants_.find_or_make<Variant>(key_of(inputs), [&] { return build(inputs); });
  std::vector<Data> fed;
  fed.reserve(variant->fed.size());
  for (const size_t index : variant->fed) fed.push_back(inputs[index]);
  return variant->plan->run_nested(fed);
}

std::string Specializer::key_of(std::span<const Data> inputs) const {
  std::string key;
  const auto append = [&](const void* bytes, size_t size) { key.append(static_cast<const char*>(bytes), size); };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Need need = op_->needs[i];
    if (declared_[i].constant || (declared_[i].type.is_settled() && need == Need::kRank)) continue;
    if (inputs[i].is_map()) {
      const auto& [keys, values] = inputs[i].map();
      key += {'m', static_cast<char>(keys.dtype()), static_cast<char>(values.dtype()),
              static_cast<char>(values.shape().size())};
      continue;
    }
    if (!inputs[i].is_tensor()) {
      key += inputs[i].is_none() ? "n" : std::string{'s', static_cast<char>(item_dtype(declared_[i], inputs[i]))};
      continue;
    }
    const Tensor& tensor = inputs[i].tensor();
    key += {'t', static_cast<char>(tensor.dtype()), static_cast<char>(tensor.shape().size())};
    if (need >= Need::kShape) append(tensor.shape().data(), tensor.shape().size() * sizeof(int64_t));
    if (need != Need::kValue) continue;
    if (tensor.dtype() != DType::kString) {
      append(tensor.data(), tensor.bytes());
      continue;
    }
    for (const std::string_view string : tensor.strings()) key += text("{}:{}", string.size(), string);
  }
  return key;
}

std::shared_ptr<const Specializer::Variant> Specializer::build(std::span<const Data> inputs) const {
  auto variant = std::make_shared<Variant>();
  const Allowance allowance(target_.memory, model_bytes_);
  Body body(target_.memory, origin_);
  Values values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& declared = declared_[i];
    const Need need = op_->needs[i];
    if (declared.constant || (declared.type.is_settled() && need == Need::kRank)) {
      values.push_back(body.capture(declared));
    } else if (need == Need::kValue && inputs[i].is_tensor()) {
      values.push_back(body.builder().constant(target_.memory.copy(inputs[i].tensor())));
    } else {
      values.push_back(body.graph()->add_input(observed_type(declared, need, inputs[i], body.builder())));
    }
    if (!values.back()->constant) variant->fed.push_back(i);
  }
  try {
    for (Value* output : op_->recipe(body.builder(), values)) body.graph()->add_output(output);
    variant->plan = std::make_unique<Plan>(*body.graph(), target_);
  } catch (const ModelError& error) {
    throw InputError(error.what());  // The model loaded, so it is these ranks or values that it cannot take.
  }
  return variant;
}

}  // namespace redpoll
