#include "import/onnx/decoder/head.hpp"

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

// On the way to the logits, such a tensor has a row for each token, or for the last token of each sequence.
bool has_rows(const Value* x) {
  return x->type.is_ranked_tensor() && (x->rank() == 2 || x->rank() == 3) && x->dim(-1).is_constant() &&
         !is_constant(x->shape());
}

// Their extents may be written differently, as after a mask that is cut from a table. Guards hold them to the tokens'.
bool have_same_rows(const Value* x, const Value* y) {
  return std::ranges::equal(leading_extents(x), leading_extents(y),
                            [](const Dim& p, const Dim& q) { return p == q || !(p.is_constant() || q.is_constant()); });
}

// Whether its rows are of the last tokens alone.
bool is_by_sequence(const Value* x, const Dim& batch) { return x->rank() == 2 ? x->dim(0) == batch : x->dim(-2) == 1; }

class WantedRows {
 public:
  WantedRows(Builder& b, const DecoderInputs& inputs)
      : b_(b), wanted_(inputs.wanted), batch_(inputs.tokens->dim(0)), tokens_(inputs.tokens->dim(1)) {}

  // Whether each row of the result comes from the same token's rows, and from what all tokens share.
  bool works_by_row(const Node& node) const {
    if (node.outputs.size() != 1 || node.inputs.empty() || !has_rows(node.output())) return false;
    const int last = node.output()->rank() - 1;
    if (dynamic_cast<const Elementwise*>(node.op.get()) != nullptr) {
      return std::ranges::all_of(node.inputs, [&](const Value* x) {
        return has_rows(x) ? have_same_rows(x, node.output())
                           : is_constant(x->shape()) && product(leading_extents(x)) == 1;
      });
    }
    if (!has_rows(node.inputs[0])) return false;
    if (only_renames(node)) return true;
    if (!have_same_rows(node.inputs[0], node.output())) return false;
    if (node.as<MatMul>() != nullptr) return node.inputs[1]->rank() == 2 && is_constant(node.inputs[1]->shape());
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
    const bool is_of_last = is_by_sequence(x, batch_);
    const Dim count = is_of_last ? batch_ : batch_ * tokens_;
    Value* indices = is_of_last ? div(b_, wanted_, b_.from_dim(tokens_)) : wanted_;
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
  const Dim rows = inputs.tokens->dim(0) * (is_by_sequence(logits, inputs.tokens->dim(0)) ? 1 : inputs.tokens->dim(1));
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
  std::vector<const Node*> in_order;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const auto is_in_head = [&](const Node* user) { return head.contains(user); };
    if (rows.works_by_row(*node) && std::ranges::all_of(node->output()->users, is_in_head))
      head.insert(in_order.emplace_back(&*node));
  }
  std::ranges::reverse(in_order);
  for (const Node* node : in_order) rows.rebuild(*node);
  Value* all = head.contains(logits->producer) ? logits : logits->producer->inputs[0];
  graph.replace(logits, reshape(b, rows.of(all), {inputs.wanted->dim(0), logits->dim(1)}));
  graph.sweep();
}

}  // namespace redpoll::onnx
