// Files spell both as a norm of the rows of [batch, groups, rest], over a channels-first image.
#include "passes/raise_group_norm.hpp"

#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reshape.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

bool moves_channels_first(const Transpose& op) {
  Permutation order = op.permutation;
  if (order.size() < 3 || order[1] != std::ssize(order) - 1) return false;
  order.erase(order.begin() + 1);
  return std::ranges::is_sorted(order);
}

// `image` in any shape whose first two axes are its batch and groups of its channels.
Pattern in_groups(const Pattern& image) {
  const Pattern turned = pattern::op<Transpose>({image}, moves_channels_first);
  const Pattern grouped = pattern::op<Reshape>({turned}) | turned;
  return grouped.where([grouped, image](const Match& m) {
    const Value* x = m[grouped];
    const Dim& channels = m[image]->dim(-1);
    return x->rank() >= 3 && x->dim(0) == m[image]->dim(0) && channels.is_constant() && x->dim(1).is_constant() &&
           x->dim(1) != 0 && channels != 0 && channels.constant() % x->dim(1).constant() == 0;
  });
}

Value* add_group_norm(Builder& b, const GroupNorm& op, const Values& operands, const Shape& image, const Shape& shape) {
  Value* result = b.add(std::make_shared<GroupNorm>(op), operands, operands[0]->dtype(), operands[0]->shape());
  return reshape(b, to_channels_first(b, reshape(b, result, image)), shape);
}

Value* take_in_affine(Builder& b, const Value* out) {
  static const Pattern norm = pattern::op<GroupNorm>().used_once(),
                       image = pattern::op<Reshape>({norm}).used_once() | norm;
  static const Pattern grouped = in_groups(image).used_once();
  static const Pattern constant = pattern::constant(), scaled = grouped * constant,
                       affine = scaled | (grouped + constant);
  const Match m = affine.match(out);
  if (!m || m[grouped]->shape() != out->shape() || m[image]->dim(-1) != m[norm]->dim(-1) ||
      !m[image]->users[0]->output()->has_one_use())
    return nullptr;
  Value* by_group = raise_rank(b, m[constant], out->rank());
  const Dim count = by_group->dim(1);
  if (product(by_group->shape()) != count) return nullptr;
  const Dim channels = m[norm]->dim(-1);
  Value* vector =
      reshape(b, broadcast_to(b, reshape(b, by_group, {count, 1}), {floor_div(channels, count)}), {channels});
  Values operands = m.node(norm).inputs;
  if (m[scaled] != nullptr) operands[1] = mul(b, operands[1], vector);
  operands[2] = m[scaled] != nullptr ? mul(b, operands[2], vector) : add(b, operands[2], vector);
  b.set_origin(m.node(norm).origin);
  return add_group_norm(b, m.op<GroupNorm>(norm), operands, m[image]->shape(), out->shape());
}

}  // namespace

Value* raise_group_norm(Builder& b, const Node& node) {
  static const Pattern image,
      norm = pattern::op<Norm>({in_groups(image)}, [](const Norm&op) { return op.centered && op.axis == 2; });
  const Value* out = node.output();
  if (out->dtype() != DType::kFloat32) return nullptr;
  if (node.as<Binary>() != nullptr) return take_in_affine(b, out);
  const Match m = norm.match(out);
  if (!m) return nullptr;
  const Shape channels{m[image]->dim(-1)};
  return add_group_norm(b, {out->dim(1).constant(), m.op<Norm>(norm).epsilon},
                        {m[image], filled(b, out->dtype(), channels, 1), filled(b, out->dtype(), channels, 0)},
                        m[image]->shape(), out->shape());
}

}  // namespace redpoll
