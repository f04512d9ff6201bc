// The rotary embedding, in the ways in which exporters spell it out.
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/rotary.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {
namespace spelt_rotary {

using namespace pattern;

// Whether a slice takes half of each row: the elements from `begin` on, `step` apart.
bool takes_half(const Value* part, const Dim& begin, int64_t step) {
  const Slice& slice = *part->made_by<Slice>();
  const Shape& whole = part->producer->inputs[0]->shape();
  if (whole.empty()) return false;
  Shape shape = part->shape();
  Shape begins(whole.size(), 0);
  Shape steps(whole.size(), 1);
  shape.back() = 2 * shape.back();
  begins.back() = begin;
  steps.back() = step;
  return shape == whole && slice.begin == begins && slice.step == steps;
}

Pattern joined(const Pattern& x, const Pattern& y) {
  return op<Concat>({x, y}).where(
      [](const Value* value) { return value->made_by<Concat>()->axis == value->rank() - 1; });
}

// With a last axis of extent 1 added.
Pattern as_column(const Pattern& x) {
  return op<Reshape>({x}).where([](const Value* value) {
    Shape shape = value->producer->inputs[0]->shape();
    shape.emplace_back(1);
    return shape == value->shape();
  });
}

struct RotaryPatterns {
  Pattern half(int64_t which) const {
    return op<Slice>({x}).where(
        [which](const Value* part) { return part->rank() > 0 && takes_half(part, which * part->dim(-1), 1); });
  }
  Pattern alternate(int64_t which) const {
    return op<Slice>({x}).where([which](const Value* part) { return takes_half(part, which, 2); });
  }

  Pattern x, cosines, sines;

  // x * cos + rotate_half(x) * sin.
  Pattern negated = half(1);
  Pattern rotated = joined(unary(UnaryKind::kNeg, negated) | negated * -1.0, half(0));
  Pattern by_element = x * cosines + rotated * sines;

  Pattern halves = joined(half(0) * cosines - half(1) * sines, half(1) * cosines + half(0) * sines);

  Pattern stacked = joined(as_column(alternate(0) * cosines - alternate(1) * sines),
                           as_column(alternate(1) * cosines + alternate(0) * sines));
  Pattern neighbours = op<Reshape>({stacked});

  Pattern whole = by_element | halves | neighbours;
};

Value* raised(Builder& b, const Value* out) {
  static const RotaryPatterns p;
  return p.whole.apply(out, [&](const Match& m) -> Value* {
    const Pairing pairing = m[p.by_element] != nullptr ? Pairing::kHalvesOwnAngles
                            : m[p.halves] != nullptr   ? Pairing::kHalves
                                                       : Pairing::kNeighbours;
    const Dim size = m[p.x]->dim(-1);
    const Dim pairs = floor_div(size, 2);
    for (const Value* angles : {m[p.cosines], m[p.sines]}) {
      if (angles->rank() == 0 || angles->dim(-1) != (pairing == Pairing::kHalvesOwnAngles ? size : pairs))
        return nullptr;
    }
    return reshape(b, rotary(b, {m[p.x], m[p.cosines], m[p.sines]}, pairing, pairs), out->shape());
  });
}

}  // namespace spelt_rotary
}  // namespace

void raise_rotary(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) {
    const Value* out = node.output();
    return is_full_float(out) && out->dtype() == DType::kFloat32 ? spelt_rotary::raised(b, out) : nullptr;
  });
}

}  // namespace redpoll
