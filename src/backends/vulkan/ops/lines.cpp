// The operators that go along lines of a tensor: reductions, softmax, norms and FakeQuantize.
#include "backends/vulkan/ops/families.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"

namespace redpoll::vulkan {
namespace {

// Enough to fill a large GPU.
constexpr int64_t kAmpleThreads = 1 << 15;

// A line that is longer is reduced in parts, if there are too few lines.
constexpr int64_t kLongLine = 4096;

// As glsl::LineParameters.
struct Lines {
  Lines(const Extents& shape, int first, int last)
      : outer(shape.product(0, first)),
        extent(shape.product(first, last)),
        inner(shape.product(last, shape.size())),
        part_length(extent) {}

  int64_t parts() const { return extent == 0 ? 1 : div_up(extent, part_length); }
  int64_t count() const { return outer * parts() * inner; }

  int64_t outer;
  int64_t extent;
  int64_t inner;
  int64_t part_length;
  int64_t run = 1;
};

// `trips_per_element` counts those of the chain, which may have a loop over the axes.
void add_lines(Work& work, size_t pass, const Lines& lines, bool has_quads, float number, int64_t trips_per_element) {
  constexpr int64_t kLanesOfWholeReads = 8;
  constexpr int64_t kLeastShare = 4;
  constexpr int64_t kMostShare = 256;
  const int64_t reads = lines.part_length / (has_quads ? 4 : 1);
  const bool is_dense = lines.inner == 1 || lines.run > 1;
  int lanes = 1;
  for (; lanes < glsl::kThreads && reads > lanes * kLeastShare; lanes *= 2) {
    const bool wants_more = lines.count() * lanes < kAmpleThreads || (is_dense && lanes < kLanesOfWholeReads);
    if (!wants_more && reads <= lanes * kMostShare) break;
  }
  const glsl::LineParameters p{to_int(lines.count()),
                               to_int(lines.extent),
                               to_int(lines.inner),
                               to_int(lines.run),
                               lanes,
                               to_int(lines.parts()),
                               to_int(lines.part_length),
                               number};
  work.add(pass, groups_for(lines.count() * lanes), p, reads / lanes * trips_per_element);
}

int step_of(ReduceKind kind) {
  if (kind == ReduceKind::kProd) return glsl::kMul;
  if (kind == ReduceKind::kMin) return glsl::kMin;
  return kind == ReduceKind::kMax ? glsl::kMax : glsl::kAdd;
}

// Over the axes in [first, last).
Value* reduce_run(Builder& b, ReduceKind kind, Value* x, int first, int last) {
  enum : size_t { kWhole, kParts, kOfParts };
  const Binding scratch{Binding::Kind::kScratch};
  const std::vector constants{step_of(kind)};
  std::vector<Pass> passes{{"reduce", constants, {input(0)}}};
  if (product(std::span(x->shape()).subspan(first, last - first)).upper() > kLongLine) {
    passes.push_back({"reduce", constants, {input(0)}, false, scratch});
    passes.push_back({"reduce", constants, {scratch}});
  }
  const auto prepare = [=](const Call& call) {
    Lines lines(call.input(0).shape, first, last);
    const float divisor = kind == ReduceKind::kMean ? static_cast<float>(lines.extent) : 1;
    Work work{"lines"};
    if (lines.extent <= kLongLine || lines.count() * glsl::kThreads >= kAmpleThreads) {
      add_lines(work, kWhole, lines, false, divisor, 1);
      return work;
    }
    lines.part_length = kLongLine;
    add_lines(work, kParts, lines, false, 1, 1);
    add_lines(work, kOfParts, {{lines.outer, lines.parts(), lines.inner}, 1, 2}, false, divisor, 1);
    work.scratch_floats = lines.count();
    return work;
  };
  Shape shape = x->shape();
  std::fill(shape.begin() + first, shape.begin() + last, 1);
  return add_device_op(b, {"Reduce", std::move(passes), prepare}, {x}, Type::tensor(x->dtype(), std::move(shape)));
}

Value* lower_reduce(Builder& b, const Node& node, Lowering& /*lowering*/) {
  const Reduce& op = *node.as<Reduce>();
  Value* x = node.inputs[0];
  for (int last = x->rank(); last > 0; --last) {
    if (!op.axes[last - 1]) continue;
    int first = last - 1;
    while (first > 0 && (op.axes[first - 1] || x->dim(first - 1) == 1)) --first;
    x = reduce_run(b, op.kind, x, first, last);
    last = first + 1;
  }
  return x;
}

std::string_view refuse_reduce(const Node& node) {
  return node.output()->dtype() == DType::kBool ? "it reduces bools" : "";
}

// For the shaders that read each line three times, and give a result of the same shape.
DeviceOp rescale(const Node& node, Pass pass, float number, const std::function<Lines(const Extents&)>& lines_of) {
  const auto prepare = [lines_of, number, has_quads = pass.has_quads](const Call& call) {
    Work work{"lines"};
    add_lines(work, 0, lines_of(call.output().shape), has_quads, number, 3 + call.output().rank());
    return work;
  };
  pass.operands = {input(0)};
  return {node.op->name(), {std::move(pass)}, prepare};
}

Value* lower_softmax(Builder& b, const Node& node, Lowering& /*lowering*/) {
  const Softmax& op = *node.as<Softmax>();
  const Value* out = node.output();
  const Pass pass{"softmax", {op.logarithmic}, {}, op.axis == out->rank() - 1 && has_rows_in_quads(out)};
  const auto lines_of = [axis = op.axis](const Extents& shape) { return Lines(shape, axis, axis + 1); };
  return add_device_op(b, rescale(node, pass, 0, lines_of), node.inputs, out->type);
}

DeviceOp layer_norm(const Node& node) {
  const Norm& op = *node.as<Norm>();
  return rescale(node, {"norm", {op.centered}, {}, has_rows_in_quads(node.output())}, op.epsilon,
                 [axis = op.axis](const Extents& shape) { return Lines(shape, axis, shape.size()); });
}

DeviceOp group_norm(const Node& node) {
  const GroupNorm& op = *node.as<GroupNorm>();
  const auto lines_of = [groups = op.groups](const Extents& shape) {
    Lines lines({shape[0], shape.product(1, shape.size()) / groups, groups}, 1, 2);
    lines.run = shape.back() / groups;
    return lines;
  };
  return rescale(node, {"norm", {true}, {}, is_in_quads(floor_div(node.output()->dim(-1), op.groups))}, op.epsilon,
                 lines_of);
}

Value* lower_norm(Builder& b, const Node& node, Lowering& /*lowering*/) {
  const Value* out = node.output();
  const auto* layer = node.as<Norm>();
  DeviceOp op = layer != nullptr ? layer_norm(node) : group_norm(node);
  Values inputs{node.inputs[0]};
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    append_along(op, inputs, i == 1 ? glsl::kMul : glsl::kAdd, node.inputs[i], out->shape(),
                 layer != nullptr ? layer->axis : out->rank() - 1);
  }
  return add_device_op(b, std::move(op), std::move(inputs), out->type);
}

// Each product has a node of its own, also where several read the same operand.
Value* lower_fake_quantize(Builder& b, const Node& node, Lowering& lowering) {
  const int64_t group = node.as<FakeQuantize>()->group;
  Value*& rounded = lowering.rounded[{node.inputs[0], group}];
  if (rounded != nullptr) return rounded;
  const auto lines_of = [group](const Extents& shape) {
    Lines lines(shape, shape.size() - 1, shape.size());
    lines.part_length = group;
    return lines;
  };
  DeviceOp op = rescale(node, {"fake_quantize", {}, {}, group % 4 == 0 && has_rows_in_quads(node.output())},
                        kSmallestInt8Group, lines_of);
  op.chain.reset();  // The result must stay what it is for the next.
  return rounded = add_device_op(b, std::move(op), node.inputs, node.output()->type);
}

}  // namespace

const Family kReduce{Family::Gain::kSome, lower_reduce, refuse_reduce};
const Family kSoftmax{Family::Gain::kSome, lower_softmax};
const Family kNorm{Family::Gain::kSome, lower_norm};
const Family kFakeQuantize{Family::Gain::kSome, lower_fake_quantize};

}  // namespace redpoll::vulkan
