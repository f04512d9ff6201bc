// The routing of a mixture of experts. Each token becomes a row for each of its experts, and those rows are sorted by
// expert, so that `expert_matmul` reads its weights once.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

struct Routes {
  Value* rows;     ///< [tokens * chosen, width]
  Value* experts;  ///< The expert of each row.
  Value* order;    ///< Which of all the tokens' choices each row is.
};

/// `x` is [tokens, width], and `choices` holds the numbers of experts, as [tokens, chosen].
Routes route_to_experts(Builder& b, Value* x, Value* choices);

/// [tokens, width]: each token's rows of `results`, added up with its `weights`, which are shaped like the choices.
Value* mix_experts(Builder& b, const Routes& routes, Value* results, Value* weights);

}  // namespace redpoll
