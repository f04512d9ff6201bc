// Copies that are given as raw offsets and strides, for the formats that have no other name for a movement.
#pragma once

#include "ops/core/movement.hpp"

namespace redpoll {

struct Region {
  Extents size;
  Layout from;
  Layout to;
};

/// A tensor of zeros, into which each region is copied in turn from the source with the same number.
Value* copy_regions(Builder& b, const Values& sources, std::vector<Region> regions, DType dtype, Shape shape);

}  // namespace redpoll
