#include "ops/special/regions.hpp"

namespace redpoll {
namespace {

/// Inputs: a source for each region, then a zero.
struct Regions final : Movement {
  explicit Regions(std::vector<Region> all) : regions(std::move(all)) {}
  std::string_view name() const override { return "Regions"; }

  std::vector<Move> plan(const Call& call) const override {
    std::vector<Move> result{{call.inputs.back(), {call.output().count()}, {{0}}, {{1}}}};
    for (size_t i = 0; i < regions.size(); ++i) {
      result.push_back({call.inputs[i], regions[i].size, regions[i].from, regions[i].to});
    }
    return result;
  }

  std::vector<Region> regions;
};

void require_inside(Builder& b, const Extents& size, const Layout& layout, const Shape& shape) {
  validate(layout.strides.size() == size.size(), "a region of {} axes has {} strides", size.size(),
           layout.strides.size());
  int64_t first = layout.offset;
  int64_t last = layout.offset;
  for (int axis = 0; axis < size.size(); ++axis) {
    int64_t& end = layout.strides[axis] < 0 ? first : last;
    end = checked_add(end, checked_mul(size[axis] - 1, layout.strides[axis]));
  }
  b.require(both(less_equal(0, first), less(last, product(shape))),
            "a region from element {} to {} does not lie inside the shape {}", {first, last, shape});
}

}  // namespace

Value* copy_regions(Builder& b, const Values& sources, std::vector<Region> regions, DType dtype, Shape shape) {
  validate(sources.size() == regions.size(), "{} regions have {} sources", regions.size(), sources.size());
  Value* zero = b.scalar(dtype, 0);
  Values operands;
  std::vector<Region> kept;
  for (size_t i = 0; i < regions.size(); ++i) {
    const int64_t count = checked_count(regions[i].size);
    if (count == 0) continue;
    validate_same_dtype(zero, sources[i]);
    b.require(less_equal(count, product(shape)), "a region of {} elements does not fit the shape {}", {count, shape});
    require_inside(b, regions[i].size, regions[i].from, sources[i]->shape());
    require_inside(b, regions[i].size, regions[i].to, shape);
    operands.push_back(sources[i]);
    kept.push_back(regions[i]);
  }
  operands.push_back(zero);
  return b.add(std::make_shared<Regions>(std::move(kept)), std::move(operands), dtype, std::move(shape));
}

}  // namespace redpoll
