// softmax(masks(cap(queries times keys * scale))) times values, as exporters spell it out.
#include <cmath>

#include "ops/core/attention.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reshape.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {
namespace spelt_attention {

using namespace pattern;

constexpr std::string_view kScoresAreShared = "other steps read the scores or the weights of this attention";

// A constant that can move to another place in a product without making or hiding an infinity.
Pattern movable_factor() {
  return scalar().where([](const Value* value) { return std::isnormal(*known_scalar(value)); });
}

// `inner`, or that times or over a constant.
struct Scaled {
  explicit Scaled(const Pattern& inner)
      : changed(inner * factor | inner / divisor), whole(changed.used_once(kScoresAreShared) | inner) {}

  double scale(const Match& m) const {
    return (m[factor] != nullptr ? m.number(factor) : 1) / (m[divisor] != nullptr ? m.number(divisor) : 1);
  }

  Pattern factor = movable_factor();
  Pattern divisor = movable_factor();
  Pattern changed;
  Pattern whole;
};

// `inner` under one mask.
struct Masked {
  explicit Masked(const Pattern& inner)
      : whole(((inner + addend) | op<Select>({kept, inner, fill}) | op<Select>({hidden, fill, inner}))
                  .used_once(kScoresAreShared)) {}

  void collect(const Match& m, std::vector<AttentionOperands::Mask>& masks) const {
    if (m[whole] == nullptr) return;
    if (m[addend] != nullptr) return masks.push_back({m[addend]});
    const MaskRule rule{m[kept] != nullptr ? MaskRule::Kind::kKeep : MaskRule::Kind::kHide,
                        static_cast<float>(m.number(fill))};
    masks.push_back({m[kept] != nullptr ? m[kept] : m[hidden], rule});
  }

  Pattern addend, kept, hidden;
  Pattern fill = scalar();
  Pattern whole;
};

// A constant right operand is better packed once, by a product of its own.
Pattern variable() {
  static const Pattern compressed = behind(op<Transpose>(), op<Decompress>({rest(constant())}));
  return Pattern().where(
      [](const Value* value) { return !value->constant && !compressed.match(value); },
      "the keys or the values of this attention are weights, which a product of their own reads faster");
}

struct AttentionPattern {
  Pattern queries;
  Pattern keys = variable();
  Pattern values = variable();

  Pattern product = op<MatMul>({queries, keys}).used_once(kScoresAreShared);
  Scaled scaled{product};
  Scaled rescaled{scaled.whole};
  Pattern cap = movable_factor();
  Pattern scaled_tanh = unary(UnaryKind::kScaledTanh, rescaled.whole);
  Pattern capped =
      (unary(UnaryKind::kTanh, rescaled.whole).used_once() * cap | scaled_tanh).used_once() | rescaled.whole;

  Masked first_mask{capped};
  Masked second_mask{first_mask.whole};
  Masked third_mask{second_mask.whole};
  Pattern weights =
      op<Softmax>({capped | first_mask.whole | second_mask.whole | third_mask.whole}).where([](const Value* value) {
        const Softmax& softmax = *value->made_by<Softmax>();
        return !softmax.logarithmic && softmax.axis == value->rank() - 1 && value->dim(-1) != 0;
      });

  // PyTorch turns the weights of a row that sees nothing from NaN into zero.
  Pattern is_nan = binary(BinaryKind::kEqual, binary(BinaryKind::kEqual, weights, weights), 0.0);
  Pattern cleared = op<Select>({is_nan, 0.0, weights}).where([](const Value* value) {
    const Value* raw = value->producer->inputs[2];
    return raw->users.size() == 3 && !raw->is_output && raw->shape() == value->shape();
  });
  Pattern whole = op<MatMul>({(weights | cleared).used_once(kScoresAreShared), values});
};

// Takes a constant factor out of `x` and into `scale`, even from behind transposes, slices and reshapes.
Value* without_factor(Builder& b, Value* x, double& scale) {
  static const Pattern inner;
  static const Scaled scaled(inner);
  static const Pattern moved = behind(op<Transpose>() | op<Slice>() | op<Reshape>(), scaled.changed);
  const Match m = moved.match(x);
  if (!m || m[inner]->shape() != m[scaled.changed]->shape()) return x;
  scale *= scaled.scale(m);
  std::vector<const Node*> moves;
  for (const Value* value = x; value != m[scaled.changed]; value = value->producer->inputs[0])
    moves.insert(moves.begin(), value->producer);
  x = m[inner];
  for (const Node* move : moves) {
    const Shape& shape = move->output()->shape();
    if (const auto* op = move->as<Transpose>()) {
      x = transpose(b, x, op->permutation);
    } else {
      x = b.add(std::static_pointer_cast<const Operator>(move->op), {x}, x->dtype(), shape);
    }
  }
  return x;
}

// The axis of `merged` along which each entry of `single` is repeated, if that is all that happens to it.
std::optional<int> repeated_axis(const Shape& single, const Shape& spread, const Shape& merged) {
  if (single.size() != spread.size() || spread.size() != merged.size() + 1) return std::nullopt;
  for (size_t axis = 0; axis < merged.size(); ++axis) {
    Shape shape = single;
    if (std::exchange(shape[axis + 1], spread[axis + 1]) != 1 || shape != spread) continue;
    shape[axis] = shape[axis] * shape[axis + 1];
    shape.erase(shape.begin() + static_cast<int>(axis) + 1);
    if (shape == merged) return static_cast<int>(axis);
  }
  return std::nullopt;
}

// Undoes the repetition of each head of keys or values for the queries that share it.
Value* without_repeats(Builder& b, Value* x) {
  static const Pattern single, spread = op<Broadcast>({single}), merged = op<Reshape>({spread});
  static const Pattern transposed = op<Transpose>({merged}), repeated = merged | transposed;
  const Match m = repeated.match(x);
  const auto axis = m ? repeated_axis(m[single]->shape(), m[spread]->shape(), m[merged]->shape()) : std::nullopt;
  const Permutation order =
      m && m[transposed] != nullptr ? m.op<Transpose>(transposed).permutation : identity_permutation(x->rank());
  if (!axis || inverse(order)[*axis] >= x->rank() - 2) return x;
  return transpose(b, squeeze(b, m[single], {*axis + 1}), order);
}

Value* raised(Builder& b, const Value* out) {
  static const AttentionPattern p;
  const Match m = p.whole.match(out);
  if (!m) {
    out->producer->note = m.why();
    return nullptr;
  }

  // a * tanh(b * s) is a cap of a on the scores a * b * s.
  AttentionOptions options;
  double scale = p.scaled.scale(m) * p.rescaled.scale(m);
  if (m[p.cap] != nullptr || m[p.scaled_tanh] != nullptr) {
    const UnaryFunction tanh = m[p.cap] != nullptr
                                   ? UnaryFunction{UnaryKind::kScaledTanh, static_cast<float>(m.number(p.cap)), 1}
                                   : m.op<Unary>(p.scaled_tanh).function;
    options.cap = tanh.alpha;
    scale *= static_cast<double>(tanh.alpha) * tanh.beta;
  }
  b.set_origin(m.node(p.product).origin);
  AttentionOperands operands{without_factor(b, m[p.queries], scale),
                             without_repeats(b, transpose_matrices(b, without_factor(b, m[p.keys], scale))),
                             without_repeats(b, m[p.values])};
  for (const Masked* mask : {&p.first_mask, &p.second_mask, &p.third_mask}) mask->collect(m, operands.masks);
  options.scale = static_cast<float>(scale);
  if (!std::isnormal(*options.scale)) return nullptr;
  options.undefined = m[p.cleared] != nullptr ? AttentionOptions::Undefined::kZero : AttentionOptions::Undefined::kNaN;
  return attention_of_shape(b, operands, options, out->shape());
}

// Windowed attention splits the first axis of its scores to add a mask for each window, and joins it again.
Value* mask_without_split(Builder& b, const Value* out) {
  static const Pattern scores, mask, split = op<Reshape>({scores}).used_once();
  static const Pattern masked = (split + mask).used_once(), joined = op<Reshape>({masked}).used_once();
  const Match m = joined.match(out);
  if (!m || out->users[0]->as<Softmax>() == nullptr || m[scores]->shape() != out->shape()) return nullptr;
  const Shape& apart = m[masked]->shape();
  if (apart != m[split]->shape() || apart.size() != out->shape().size() + 1 ||
      !std::equal(apart.begin() + 2, apart.end(), out->shape().begin() + 1))
    return nullptr;
  Shape shape(apart.size(), 1);
  std::copy_n(apart.begin(), 2, shape.begin());
  Value* spread = broadcast_to(b, m[mask], shape);
  shape.assign(spread->shape().begin() + 1, spread->shape().end());
  shape[0] = out->dim(0);
  return add(b, m[scores], reshape(b, spread, shape));
}

// A file may also repeat the heads for an attention operator that cannot share them.
Value* with_shared_heads(Builder& b, const Node& node) {
  if (node.as<Attention>()->offsets || node.as<Attention>()->lengths) return nullptr;
  Values operands = node.inputs;
  for (const size_t input : {Attention::kKeys, Attention::kValues})
    operands[input] = without_repeats(b, operands[input]);
  if (operands == node.inputs) return nullptr;
  return b.add(std::static_pointer_cast<const Operator>(node.op), operands, node.output_types())[0];
}

}  // namespace spelt_attention
}  // namespace

void raise_attention(Graph& graph, const MemoryBudget& memory) {
  rewrite(graph, memory, [](Builder& b, const Node& node) {
    if (node.as<Attention>() != nullptr) return spelt_attention::with_shared_heads(b, node);
    if (node.as<Reshape>() != nullptr) return spelt_attention::mask_without_split(b, node.output());
    const bool is_candidate = node.as<MatMul>() != nullptr && node.output()->dtype() == DType::kFloat32;
    return is_candidate ? spelt_attention::raised(b, node.output()) : nullptr;
  });
}

}  // namespace redpoll
