// The operators that read at places which the host has checked and listed: Gather, Resize and Rotary.
#include <bit>

#include "backends/vulkan/ops/families.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/resize.hpp"
#include "ops/core/rotary.hpp"

namespace redpoll::vulkan {
namespace {

constexpr Binding kTable{Binding::Kind::kTable};

// The data's axes from this one on are copied whole.
int first_whole_axis(const Node& node) {
  const Addressing& addressing = node.as<Gather>()->addressing;
  if (addressing.kind == Addressing::Kind::kElements) return node.inputs[0]->rank();
  const bool has_tuples = addressing.kind == Addressing::Kind::kTuples;
  return addressing.axis + (has_tuples ? static_cast<int>(node.inputs[1]->dim(-1).constant()) : 1);
}

// Along an axis, all the slices before it share one list of picks.
Value* lower_gather(Builder& b, const Node& node, Lowering& /*lowering*/) {
  Addressing addressing = node.as<Gather>()->addressing;
  const int shared = addressing.kind == Addressing::Kind::kAxis ? std::exchange(addressing.axis, 0) : 0;
  const int whole = first_whole_axis(node);
  const bool has_quads = whole < node.inputs[0]->rank() && has_rows_in_quads(node.output());
  const auto prepare = [=](const Call& call) {
    const Extents& data = call.input(0).shape;
    const Extents slice = data.sub(shared, data.size());
    const int64_t count = call.output().count();
    const int64_t inner = data.product(whole, data.size());
    const int64_t picks = count / data.product(0, shared) / inner;
    Work work{"table"};
    work.add(0, groups_for(count / (has_quads ? 4 : 1)),
             glsl::LookUpParameters{to_int(count), to_int(picks), to_int(inner), to_int(slice.product())});
    work.table = {picks, [addressing, slice, &call](int* words) {
                    for_each_pick(addressing, slice, call.input(1),
                                  [&](int64_t at) { *words++ = static_cast<int>(at); });
                  }};
    return work;
  };
  return add_device_op(b, {"Gather", {{"gather", {}, {input(0), kTable}, has_quads}}, prepare}, node.inputs,
                       node.output()->type);
}

std::string_view refuse_gather(const Node& node) {
  const bool has_tuples = node.as<Gather>()->addressing.kind == Addressing::Kind::kTuples;
  return has_tuples && !node.inputs[1]->dim(-1).is_constant() ? "the length of its index tuples varies" : "";
}

std::string_view refuse_resize(const Node& node) {
  return node.as<Resize>()->how.antialias && !node.inputs[1]->constant ? "it filters by a scale that varies" : "";
}

int64_t most_taps(const Resize& op, const Call& call) {
  using enum Interpolation::Filter;
  if (!op.how.antialias) return op.how.filter == kNearest ? 1 : (op.how.filter == kLinear ? 2 : 4);
  int64_t most = 1;
  for (int64_t position = 0; position < call.output().shape[op.axis]; ++position) {
    int64_t count = 0;
    op.for_each_tap(call, position, [&](int64_t, double) { most = std::max(most, ++count); });
  }
  return most;
}

void list_taps(const Resize& op, const Call& call, const glsl::LookUpParameters& p, int* words) {
  for (int64_t position = 0; position < p.extent; ++position) {
    const int* const end = words + 2 * int64_t{p.taps};
    op.for_each_tap(call, position, [&](int64_t index, double weight) {
      if (words == end) return;  // Rounding has given a tap at the very edge of the filter some weight.
      *words++ = static_cast<int>(index * p.inner);
      *words++ = std::bit_cast<int>(static_cast<float>(weight));
    });
    while (words != end) *words++ = -1;
  }
}

Value* lower_resize(Builder& b, const Node& node, Lowering& /*lowering*/) {
  const auto op = std::static_pointer_cast<const Resize>(node.op);
  const bool has_quads = op->axis < node.output()->rank() - 1 && has_rows_in_quads(node.output());
  const auto prepare = [op, has_quads](const Call& call) {
    const AxisSplit to(call.output().shape, op->axis);
    const glsl::LookUpParameters p{to_int(call.output().count()),
                                   to_int(to.length),
                                   to_int(to.inner),
                                   to_int(call.input(0).shape[op->axis] * to.inner),
                                   to_int(most_taps(*op, call)),
                                   op->how.outside};
    Work work{"table"};
    work.add(0, groups_for(p.count / (has_quads ? 4 : 1)), p, p.taps);
    work.table = {2 * to.length * p.taps, [op, p, &call](int* words) { list_taps(*op, call, p, words); }};
    return work;
  };
  return add_device_op(b, {"Resize", {{"resize", {}, {input(0), kTable}, has_quads}}, prepare}, node.inputs,
                       node.output()->type);
}

Work prepare_rotary(const Rotary& op, std::span<const StridedView> views, const Call& call) {
  const Extents& shape = call.output().shape;
  std::vector<Layout> layouts;
  for (size_t i = 0; i < views.size(); ++i) {
    const bool is_table = op.has_positions && (i == Rotary::kCosines || i == Rotary::kSines);
    if (is_table) {
      layouts.push_back({Extents::filled(shape.size(), 0)});
    } else {
      const StridedOperand operand(call.input(i), views[i], shape.size(), call.dims);
      layouts.push_back({operand.strides, operand.offset});
    }
  }
  glsl::RotaryParameters p{nest_of(shape.sub(0, shape.size() - 1), layouts), to_int(shape.product()),
                           to_int(shape.back()), to_int(call.dims(op.pairs))};
  Work work{"pairs"};
  if (op.has_positions) {
    p.cosine_pitch = to_int(call.input(Rotary::kCosines).shape[1]);
    p.sine_pitch = to_int(call.input(Rotary::kSines).shape[1]);
    const int64_t count = call.input(Rotary::kPositions).count();
    work.table = {count, [count, &call](int* words) {
                    for (int64_t i = 0; i < count; ++i)
                      words[i] = static_cast<int>(Rotary::position(call, i, call.input(Rotary::kCosines).shape[0]));
                  }};
  }
  work.add(0, groups_for(p.count), p);
  return work;
}

Value* lower_rotary(Builder& b, const Node& node, Lowering& lowering) {
  const auto op = std::static_pointer_cast<const Rotary>(node.op);
  Values inputs;
  std::vector<StridedView> views;
  for (Value* operand : node.inputs) {
    Traced traced = op->has_positions && !inputs.empty()
                        ? whole_view(operand)
                        : lowering.trace(operand, [](const StridedView& view) { return is_dense_along(view, 1); });
    inputs.push_back(traced.source);
    views.push_back(std::move(traced.view));
  }
  int pairing = op->pairing == Pairing::kHalves ? glsl::kApart : glsl::kApartWithOwnAngles;
  if (op->pairing == Pairing::kNeighbours) pairing = glsl::kNeighbours;
  const Pass pass{
      "rotary", {pairing, op->has_positions}, {input(0), input(1), input(2), op->has_positions ? kTable : Binding{}}};
  return add_device_op(b,
                       {"Rotary", {pass}, [op, views](const Call& call) { return prepare_rotary(*op, views, call); }},
                       std::move(inputs), node.output()->type);
}

}  // namespace

const Family kGather{Family::Gain::kLittle, lower_gather, refuse_gather, 1};
const Family kResize{Family::Gain::kSome, lower_resize, refuse_resize, 1};
const Family kRotary{Family::Gain::kSome, lower_rotary, nullptr, Rotary::kPositions};

}  // namespace redpoll::vulkan
