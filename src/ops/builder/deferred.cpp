#include "ops/builder/deferred.hpp"

#include <algorithm>
#include <set>

namespace redpoll {
namespace {

using Need = Deferred::Need;

// Unwinds a recipe to the nearest `lower`. It is no error, so handlers for those let it pass.
struct Demand {
  const Value* value;
  Need need;
};

bool meets(const Value* value, Need need) {
  if (!value->type.is_ranked_tensor()) return true;  // Nothing more can be fixed about a sequence or an optional.
  return need == Need::kValue ? value->constant.has_value() : is_constant(value->shape());
}

// Those of `inputs` that `value` is computed from.
std::set<const Value*> sources(const Value* value, const Values& inputs) {
  std::set<const Value*> found;
  std::set<const Value*> seen{value};
  for (std::vector<const Value*> pending{value}; !pending.empty();) {
    const Value* next = pending.back();
    pending.pop_back();
    count_work(64 + std::ssize(inputs));
    if (std::ranges::find(inputs, next) != inputs.end()) {
      found.insert(next);
    } else if (next->producer != nullptr) {
      for (const Value* input : next->producer->inputs) {
        if (seen.insert(input).second) pending.push_back(input);
      }
    }
  }
  return found;
}

// The least that gets the recipe further: the demand itself on the inputs behind it, else every shape, else every
// value.
std::vector<Need> needs_for(const Demand& demand, const Values& inputs) {
  std::vector<Need> needs(inputs.size(), Need::kRank);
  const auto raise = [&](Need need, const std::set<const Value*>& among) {
    bool raised = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!among.contains(inputs[i]) || meets(inputs[i], need)) continue;
      needs[i] = need;
      raised = true;
    }
    return raised;
  };
  const std::set<const Value*> all(inputs.begin(), inputs.end());
  if (raise(demand.need, sources(demand.value, inputs)) || raise(Need::kShape, all) || raise(Need::kValue, all)) {
    return needs;
  }
  fail<UnsupportedError>("the rank of a result depends on data in a way that cannot be followed");
}

}  // namespace

Values lower(Builder& builder, const Values& inputs, size_t output_count, const Recipe& recipe) {
  std::vector<Need> needs(inputs.size(), Need::kRank);
  if (std::ranges::all_of(inputs, [](const Value* input) { return input->type.is_settled(); })) {
    try {
      return recipe(builder, inputs);
    } catch (const Demand& demand) {
      needs = needs_for(demand, inputs);
    }
  }
  return builder
      .add_unfolded(std::make_shared<Deferred>(recipe, std::move(needs)), inputs, std::vector<Type>(output_count))
      .outputs;
}

const Tensor& demand_constant(const Value* value) {
  if (!value->constant) throw Demand{value, Need::kValue};
  return *value->constant;
}

std::vector<int64_t> demand_integers(const Value* value) {
  validate_integer(value, "an axis or a count");
  if (product(value->shape()) == 0) return {};
  return TensorRef(demand_constant(value)).to_vector<int64_t>();
}

Extents demand_extents(const Value* value) {
  if (!is_constant(value->shape())) throw Demand{value, Need::kShape};
  return constant_extents(value->shape());
}

}  // namespace redpoll
