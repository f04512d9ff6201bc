// Each Move of an operator is one dispatch of the strided copy.
#include "ops/core/movement.hpp"

#include "backends/vulkan/ops/families.hpp"

namespace redpoll::vulkan {
namespace {

bool copies_quads(const LoopNest& loops, const Move& move) {
  for (int axis = 0; axis < loops.rank() - 1; ++axis) {
    if (loops.strides[0][axis] % 4 != 0 || loops.strides[1][axis] % 4 != 0) return false;
  }
  return loops.strides[0].back() == 1 && loops.strides[1].back() == 1 && loops.shape.back() % 4 == 0 &&
         move.from.offset % 4 == 0 && move.to.offset % 4 == 0;
}

void add_copy(Work& work, size_t pass, const Move& move) {
  const int64_t count = move.shape.product();
  const int width = copies_quads(LoopNest(move.shape, std::array{move.from.strides, move.to.strides}), move) ? 4 : 1;
  work.add(pass, groups_for(count / width),
           glsl::CopyParameters{nest_of(move.shape, std::array{move.from, move.to}), to_int(count), width});
}

// Returns false if the plain copy does as well: it keeps rows whole, or tiles would be mostly empty.
bool add_transpose(Work& work, size_t pass, const Move& move) {
  constexpr int64_t kLeastSide = 8;
  LoopNest loops(move.shape, std::array{move.from.strides, move.to.strides});
  const Extents& source = loops.strides[0];
  const int column = loops.rank() - 1;
  const auto row = static_cast<int>(std::ranges::find(source, 1) - source.begin());
  if (row >= column || std::min(loops.shape[row], loops.shape[column]) < kLeastSide) return false;
  glsl::CopyParameters p{.rows = to_int(std::exchange(loops.shape[row], 1)),
                         .columns = to_int(std::exchange(loops.shape[column], 1)),
                         .source_pitch = to_int(source[column]),
                         .target_pitch = to_int(loops.strides[1][row])};
  p.nest = nest_of(loops.shape, std::array{Layout{source}, Layout{loops.strides[1]}});
  work.add(pass,
           loops.shape.product() * div_up(p.rows, glsl::kTransposedSide) * div_up(p.columns, glsl::kTransposedSide), p);
  work.method = "tiles";
  return true;
}

// There is a pass for each input, and then one more for a Pad to copy within its result, or for a Transpose's tiles.
Value* lower_movement(Builder& b, const Node& node, Lowering& /*lowering*/) {
  const size_t last = node.inputs.size();
  std::vector<Pass> passes;
  for (size_t i = 0; i < last; ++i) passes.push_back({"copy", {}, {input(i)}});
  if (node.as<Pad>() != nullptr) passes.push_back({"copy", {}, {{Binding::Kind::kResult}}});
  const bool transposes = node.as<Transpose>() != nullptr;
  if (transposes) passes.push_back({"transpose", {}, {input(0)}});

  const auto prepare = [op = std::static_pointer_cast<const Movement>(node.op), last, transposes](const Call& call) {
    Work work{"copy"};
    for (const Move& move : op->plan(call)) {
      if (move.shape.product() == 0 || (transposes && add_transpose(work, last, move))) continue;
      add_copy(work, std::ranges::find(call.inputs, move.source) - call.inputs.begin(), move);
    }
    return work;
  };
  return add_device_op(b, {node.op->name(), std::move(passes), prepare, std::nullopt}, node.inputs,
                       node.output()->type);
}

}  // namespace

const Family kMovement{Family::Gain::kLittle, lower_movement};

}  // namespace redpoll::vulkan
