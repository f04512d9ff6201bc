// Building part of a graph later, once a run has shown what is missing.
//
// Builder functions need to know ranks, and some need a value too, such as the axes of a reduction. A front end
// therefore hands each of its operators to `lower` as a recipe. Where the recipe cannot be followed yet, a Deferred
// node keeps it, and the executor follows it when a run arrives there.
#pragma once

#include <functional>
#include <vector>

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Builds some nodes. It may be called again after the model has loaded, and so must own all that it refers to.
using Recipe = std::function<Values(Builder&, const Values& inputs)>;

/// Follows `recipe` now if it can be, and otherwise adds a Deferred node, whose outputs have unknown types.
Values lower(Builder& builder, const Values& inputs, size_t output_count, const Recipe& recipe);

/// Inside a recipe: these return what is asked for, or else give up the attempt so that `lower` defers it.
const Tensor& demand_constant(const Value* value);
std::vector<int64_t> demand_integers(const Value* value);
Extents demand_extents(const Value* value);

struct Deferred final : Op {
  /// How much of an input the recipe needs to see. Each level includes the ones before.
  enum class Need { kRank, kShape, kValue };

  Deferred(Recipe how, std::vector<Need> input_needs) : recipe(std::move(how)), needs(std::move(input_needs)) {}
  std::string_view name() const override { return "Deferred"; }

  Recipe recipe;
  std::vector<Need> needs;
};

}  // namespace redpoll
