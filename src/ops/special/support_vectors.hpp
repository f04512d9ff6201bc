// The parts of a support vector machine that are no matrix product. All tensors are float32 matrices.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// Between each row of `x` and each row of `y`. The differences come first, since features may be far from zero.
Value* squared_distances(Builder& b, Value* x, Value* y);

/// One against one, for the pairs of classes in the order (0, 1), (0, 2), ... `kernels` is [rows, vectors] with the
/// vectors grouped by class, `coefficients` is [classes - 1, vectors], and `biases` is a vector of the pairs.
/// Gives each pair's decision value, and as an int64 vector the class that wins the most pairs.
Values decide_pairs(Builder& b, Value* kernels, Value* coefficients, Value* biases,
                    const std::vector<int64_t>& vectors_per_class);

/// The probability of each class, from that of the first of each pair against the second.
Value* couple_pairs(Builder& b, Value* pairwise, int64_t classes);

}  // namespace redpoll
