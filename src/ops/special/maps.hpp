// Between maps and the tensors of their keys and values.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// The keys and the values of a map, as two vectors.
Values split_map(Builder& b, Value* map);

/// A map for each row of the matrix `values`.
Value* zip_maps(Builder& b, Value* keys, Value* values);

}  // namespace redpoll
