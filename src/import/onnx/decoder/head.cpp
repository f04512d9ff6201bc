#include "import/onnx/decoder/head.hpp"

#include <ranges>
#include <set>

#include "ops/core/decompress.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

Shape leading_extents(const Value* x) { return {x->shape().begin(), x->shape().end() - std::min(x->rank(), 1)}; }

class WantedRows {
 public:
  WantedRows(Builder& b, const DecoderInputs& inputs)
      : b_(b), wanted_(inputs.wanted), batch_(inputs.tokens->dim(0)), tokens_(inputs.tokens->dim(1)) {}

  // Whether it has a row for each token, or for the last token of each sequence.
  bool has_rows(const Value* x) const {
    if (x->constant || !x->type.is_ranked_tensor() || x->rank() < 2 || !x->dim(-1).is_constant()) return false;
    const Shape leading = leading_extents(x);
    return leading == Shape{batch_, tokens_} || leading == Shape{batch_ * tokens_} || leading == Shape{batch_, 1} ||
           leading == Shape{batch_};
  }

  // Whether each row of the result comes from the same token's rows, and from what all tokens share.
  bool works_by_row(const Node& node) const {
    if (node.outputs.size() != 1 || node.inputs.empty() || !has_rows(node.output())) return false;
    const int last = node.output()->rank() - 1;
    if (dynamic_cast<const Elementwise*>(node.op.get()) != nullptr) {
      return std::ranges::all_of(node.inputs,
                                 [&](const Value* x) {
                                   return has_rows(x) ? x->rank() == last + 1 : product(leading_extents(x)) == 1;
                                 }) &&
             std::ranges::any_of(node.inputs, [&](const Value* x) { return has_rows(x); });
    }
    if (!has_rows(node.inputs[0])) return false;
    if (only_renames(node)) return true;
    if (leading_extents(node.inputs[0]) != leading_extents(node.output())) return false;
    if (node.as<MatMul>() != nullptr) return node.inputs[1]->rank() == 2 && !has_rows(node.inputs[1]);
    if (const auto* op = node.as<Norm>()) return op->axis == last && node.inputs.size() == 1;
    if (const auto* op = node.as<Reduce>()) return op->axes == AxisSet().set(last);
    if (const auto* op = node.as<Slice>()) return op->is_foldable();
    return node.as<FakeQuantize>() != nullptr;
  }

  void rebuild(const Node& node) {
    const Value* out = node.output();
    b_.set_origin(node.origin);
    Values operands;
    for (Value* input : node.inputs) operands.push_back(has_rows(input) ? of(input) : input);
    rows_[out] = only_renames(node) ? reshape(b_, operands[0], shape_for(out))
                                    : b_.add(std::static_pointer_cast<const Operator>(node.op), operands, out->dtype(),
                                             shape_for(out));
  }

  Value* of(Value* x) {
    Value*& rows = rows_[x];
    if (rows != nullptr) return rows;
    const Dim count = product(leading_extents(x));
    Value* indices = count == batch_ ? div(b_, wanted_, b_.from_dim(tokens_)) : wanted_;
    return rows = reshape(b_, gather(b_, reshape(b_, x, {count, x->dim(-1)}), indices, 0), shape_for(x));
  }

 private:
  // A wanted token is the last of its sequence, so taking the last token changes nothing about it.
  bool only_renames(const Node& node) const {
    const Slice* op = node.as<Slice>();
    const bool takes_last = op != nullptr && op->begin == Shape{0, tokens_ - 1, 0} && node.output()->dim(1) == 1 &&
                            node.inputs[0]->dim(1) == tokens_;
    return (takes_last || node.as<Reshape>() != nullptr) && node.inputs[0]->dim(-1) == node.output()->dim(-1);
  }

  // The rank stays, and with it the meaning of each operator's axes.
  Shape shape_for(const Value* x) const {
    Shape shape(x->rank() - 2, 1);
    shape.insert(shape.end(), {wanted_->dim(0), x->dim(-1)});
    return shape;
  }

  Builder& b_;
  Value* wanted_;
  Dim batch_;
  Dim tokens_;
  std::map<const Value*, Value*> rows_;
};

}  // namespace

void add_logits(Builder& b, const DecoderInputs& inputs, Value* logits) {
  if (!logits->type.is_ranked_tensor() || logits->rank() < 2 || !is_float(logits->dtype()) ||
      !logits->dim(-1).is_constant() || logits->dim(-1) == 0)
    fail<UnsupportedError>("the logits must be floats of [batch, tokens, vocabulary], not {}", to_string(logits->type));
  const bool is_of_last = logits->rank() == 2 ? logits->dim(0) == inputs.tokens->dim(0) : logits->dim(-2) == 1;
  const Dim rows = inputs.tokens->dim(0) * (is_of_last ? 1 : inputs.tokens->dim(1));
  b.require_equal(product(leading_extents(logits)), rows, "logits of shape {} do not fit tokens of shape {}",
                  {logits->shape(), inputs.tokens->shape()});
  // A node of its own, so that there is something to replace even if no other node can be rebuilt.
  b.graph().add_output(
      b.add(std::make_shared<Reshape>(), {cast(b, logits, DType::kFloat32)}, DType::kFloat32, {rows, logits->dim(-1)}));
}

void keep_wanted_tokens(Builder& b, const DecoderInputs& inputs) {
  Graph& graph = b.graph();
  Value* logits = graph.outputs()[0];
  WantedRows rows(b, inputs);
  std::set<const Node*> head;
  std::vector<const Node*> backwards;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const auto is_in_head = [&](const Node* user) { return head.contains(user); };
    if (rows.works_by_row(node) && std::ranges::all_of(node.output()->users, is_in_head))
      head.insert(backwards.emplace_back(&node));
  }
  for (const Node* node : std::views::reverse(backwards)) rows.rebuild(*node);
  if (head.contains(logits->producer)) {
    graph.replace(logits, rows.of(logits));
  } else {
    graph.replace(logits, rows.of(b.add(std::make_shared<Reshape>(), logits->producer->inputs, DType::kFloat32,
                                        logits->shape())));
  }
  graph.sweep();
}

}  // namespace redpoll::onnx
