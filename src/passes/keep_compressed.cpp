// Which weights reach the backend as they are stored: those matrices that only products and look-ups of rows read.
#include <cstring>
#include <map>

#include "base/mapped_tensor.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/expert_matmul.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "passes/passes.hpp"
#include "passes/pattern.hpp"
#include "passes/quantized.hpp"
#include "passes/rewrite.hpp"

namespace redpoll {
namespace {

// As float32 this many weights take 16 KiB. They then stay in the nearest caches, where reading them costs less than
// decoding them would.
constexpr int64_t kMostExpandedWeights = 4096;

bool is_large_matrix(const Value* value) {
  return value->type.is_ranked_tensor() && value->rank() == 2 && product(value->shape()).lower() > kMostExpandedWeights;
}

bool gathers_rows(const Node* node, const Value* table) {
  const auto* op = node->as<Gather>();
  return op != nullptr && op->addressing.kind == Addressing::Kind::kAxis && op->addressing.axis == 0 &&
         node->inputs[0] == table;
}

bool multiplies_by(const Node* node, const Value* weights) {
  return node->as<MatMul>() != nullptr && node->inputs[1] == weights && node->inputs[0] != weights;
}

bool multiplies_by_rows(const Node* node) {
  return node->as<Transpose>() != nullptr && !node->output()->is_output &&
         std::ranges::all_of(node->output()->users,
                             [&](const Node* user) { return multiplies_by(user, node->output()); });
}

bool is_read_as_stored(const Value* matrix, bool is_quantized) {
  return !matrix->is_output && std::ranges::all_of(matrix->users, [&](const Node* user) {
    return gathers_rows(user, matrix) || multiplies_by_rows(user) || user->as<ExpertMatMul>() != nullptr ||
           (!is_quantized && multiplies_by(user, matrix));
  });
}

// Each importer's operator describes the weights that it reads, so a tied table is described twice.
bool is_same_weights(const Value* x, const Value* y, int depth = 0) {
  constexpr int kMaxDepth = 6;
  if (x == y) return true;
  if (depth == kMaxDepth || x->dtype() != y->dtype() || x->shape() != y->shape()) return false;
  if (x->constant && y->constant) {
    return x->constant->data() == y->constant->data() ||
           std::memcmp(x->constant->data(), y->constant->data(), x->constant->bytes()) == 0;
  }
  if (x->producer == nullptr || y->producer == nullptr || x->producer->op->name() != y->producer->op->name())
    return false;
  const auto* first = x->made_by<Decompress>();
  const auto* second = y->made_by<Decompress>();
  // The types of the operands and the result say all there is to say of these.
  const bool is_implied = x->made_by<Cast>() != nullptr || x->made_by<Reshape>() != nullptr ||
                          x->made_by<Broadcast>() != nullptr || x->made_by<PackCodes>() != nullptr;
  return (is_implied || (first != nullptr && first->has_form_of(*second))) &&
         std::ranges::equal(x->producer->inputs, y->producer->inputs,
                            [&](const Value* p, const Value* q) { return is_same_weights(p, q, depth + 1); });
}

// One Decompress node for each matrix.
class Matrices {
 public:
  Value* share(Value* matrix) {
    const Value* codes = matrix->producer->inputs[Decompress::kCodes];
    if (codes->made_by<PackCodes>() != nullptr) codes = codes->producer->inputs[0];
    if (!codes->constant) return matrix;
    Value*& first = by_address_[codes->constant->data()];
    if (first == nullptr || first->producer == nullptr || first->producer->erased) first = matrix;
    return is_same_weights(first, matrix) ? first : matrix;
  }

 private:
  std::map<const void*, Value*> by_address_;
};

// Float32 gains only that a tied table is stored once, and that a large matrix is packed without being transposed
// first, or stays in its file. A smaller one is left free to take in the factors after its product.
bool keeps_its_rows(const Value* value) {
  constexpr size_t kMostTransposedBytes = size_t{1} << 20;
  if (std::ranges::none_of(value->users, multiplies_by_rows)) return false;
  return std::ranges::any_of(value->users, [&](const Node* user) { return gathers_rows(user, value); }) ||
         ((value->constant->bytes() > kMostTransposedBytes || is_mapped(*value->constant)) &&
          is_read_as_stored(value, false));
}

Value* with_operand(Builder& b, const Node& node, size_t input, Value* operand) {
  Values operands = node.inputs;
  operands[input] = operand;
  return b.add(std::static_pointer_cast<const Operator>(node.op), operands, operand->dtype(), node.output()->shape());
}

// The input of a node that may stay compressed, if it has one.
std::optional<size_t> weights_input(const Node& node) {
  if (node.inputs.empty()) return std::nullopt;
  if (gathers_rows(&node, node.inputs[0]) || multiplies_by_rows(&node)) return 0;
  return node.as<MatMul>() != nullptr ? std::optional(1) : std::nullopt;
}

// A product of floats with integers that have a scale for each column, or a look-up in such rows.
Value* raise_by_channel(Builder& b, const Node& node, Matrices& matrices) {
  const std::optional<size_t> input = node.as<Transpose>() == nullptr ? weights_input(node) : std::nullopt;
  const std::optional<Stored> stored = input ? match_stored(node.inputs[*input]) : std::nullopt;
  if (!stored || stored->scale == nullptr || !stored->integers->constant || !is_large_matrix(stored->integers) ||
      bits_of(stored->integers->dtype()) > 8 || !stored->scale->constant || !stored->zero->constant)
    return nullptr;
  const int along = node.as<MatMul>() != nullptr ? 0 : 1;
  Value* scale = raise_rank(b, shrink(b, stored->scale), 2);
  Value* zero = raise_rank(b, shrink(b, stored->zero), 2);
  if (scale->dim(along) != 1 || zero->dim(along) != 1) return nullptr;
  const auto by_rows = [&](Value* x) { return along == 0 ? transpose_matrices(b, x) : x; };
  Value* rows = matrices.share(dequantize_blocks(b, by_rows(stored->integers), by_rows(scale), by_rows(zero), 1,
                                                 stored->integers->dim(along).constant()));
  return with_operand(b, node, *input, by_rows(rows));
}

// The table stays as the file has it, and only the rows that are looked up are ever decoded.
Value* gather_before_decoding(Builder& b, const Node& node) {
  Value* table = node.inputs[0];
  const Decompress& op = *table->made_by<Decompress>();
  Value* indices = node.inputs[1];
  if (is_float(op.code)) return cast(b, gather(b, table->producer->inputs[0], indices, 0), DType::kFloat32);
  indices = reshape(b, indices, {product(indices->shape())});
  Values operands;
  for (Value* input : table->producer->inputs) operands.push_back(gather(b, input, indices, 0));
  Value* rows = b.add(std::make_shared<Decompress>(op), operands, DType::kFloat32, {indices->dim(0), table->dim(1)});
  return reshape(b, rows, node.output()->shape());
}

bool has_int8_reader(const Value* matrix) {
  return std::ranges::any_of(matrix->users, [](const Node* user) {
    return multiplies_by_rows(user) && std::ranges::any_of(user->output()->users, [](const Node* product) {
             return product->inputs[0]->made_by<FakeQuantize>() != nullptr;
           });
  });
}

Value* settle(Builder& b, const Node& node) {
  const auto is_constant_value = [](const Value* input) { return input->constant.has_value(); };
  if (node.inputs.empty() || !std::ranges::all_of(node.inputs, is_constant_value)) return nullptr;
  const Value* out = node.output();
  // Centered integers stay narrow, for the integer kernels to pack.
  if (node.as<Dequantize>() != nullptr && is_float(out->dtype()))
    return b.add(std::make_shared<Dequantize>(true), node.inputs, out->dtype(), out->shape());
  const auto* op = node.as<Decompress>();
  if (op == nullptr) return fold_constant(b, node);
  const Extents shape = constant_extents(out->shape());

  const bool is_worthwhile = is_large_matrix(out) || (shape.product() > 0 && has_int8_reader(out));
  // Self-contained blocks have kernels only for int8 activations. Floats would have them decoded on every run.
  const bool lacks_kernel = op->block_type != nullptr && op->is_quantized() &&
                            std::ranges::any_of(out->users, multiplies_by_rows) && !has_int8_reader(out);
  if (is_worthwhile && !lacks_kernel && is_read_as_stored(out, op->is_quantized())) return nullptr;
  return b.constant(op->expand(node.inputs, shape, b.memory()));
}

// A file may tie its table the other way round: a product reads the matrix, and look-ups its transpose.
void store_tables_by_rows(Graph& graph, const MemoryBudget& memory) {
  static const Pattern stored = pattern::constant().where(
      [](const Value* x) { return is_large_matrix(x) && (x->dtype() == DType::kFloat32 || is_half(x->dtype())); });
  static const Pattern matrix = pattern::op<Cast>({stored}) | stored;
  std::map<const Value*, Value*> tables;
  rewrite(graph, memory, [&](Builder& b, const Node& node) -> Value* {
    const Value* out = node.output();
    if (node.as<MatMul>() != nullptr) {
      const auto table = tables.find(node.inputs[1]);
      return table != tables.end() ? with_operand(b, node, 1, transpose_matrices(b, table->second)) : nullptr;
    }
    const auto is_look_up = [&](const Node* user) { return gathers_rows(user, out); };
    if (node.as<Transpose>() == nullptr || out->dtype() != DType::kFloat32 || out->is_output || out->users.empty() ||
        !std::ranges::all_of(out->users, is_look_up))
      return nullptr;
    const Match m = matrix.match(node.inputs[0]);
    if (!m) return nullptr;
    return tables[node.inputs[0]] = decompress(b, transpose(b, m[stored], node.as<Transpose>()->permutation));
  });
}

}  // namespace

void keep_compressed(Graph& graph, const MemoryBudget& memory) {
  store_tables_by_rows(graph, memory);
  static const Pattern halves = pattern::constant().where(
      [](const Value* x) { return x->dtype() == DType::kFloat16 || x->dtype() == DType::kBFloat16; });
  static const Pattern widened = pattern::behind(pattern::op<Reshape>(), pattern::op<Cast>({halves}));
  Matrices matrices;
  std::map<const Value*, bool> keep_rows;
  rewrite(graph, memory, [&](Builder& b, const Node& node) -> Value* {
    if (node.as<Decompress>() != nullptr) return matrices.share(node.output());
    const std::optional<size_t> input = weights_input(node);
    Value* weights = input ? node.inputs[*input] : nullptr;
    if (weights == nullptr || !is_large_matrix(weights) || weights->dtype() != DType::kFloat32) return nullptr;
    const Match m = widened.match(weights);
    if (weights->constant && !keep_rows.contains(weights)) keep_rows[weights] = keeps_its_rows(weights);
    if (!m && !(weights->constant && keep_rows[weights])) return nullptr;
    Value* stored = m ? reshape(b, m[halves], weights->shape()) : weights;
    return with_operand(b, node, *input, matrices.share(decompress(b, stored)));
  });
}

void settle_weights(Graph& graph, const MemoryBudget& memory) {
  const auto decodes = [](const Node& node) {
    return node.as<Dequantize>() != nullptr || node.as<Decompress>() != nullptr;
  };
  if (std::ranges::none_of(graph.nodes(), decodes)) return;
  Matrices matrices;
  rewrite(graph, memory, [&](Builder& b, const Node& node) { return raise_by_channel(b, node, matrices); });
  rewrite(graph, memory, [](Builder& b, const Node& node) { return settle(b, node); });
  rewrite(graph, memory, [](Builder& b, const Node& node) -> Value* {
    if (node.as<Gather>() == nullptr) return nullptr;
    const Value* table = node.inputs[0];
    if (table->made_by<Decompress>() == nullptr || !gathers_rows(&node, table)) return nullptr;
    const bool is_packed =
        table->made_by<Decompress>()->block_type == nullptr && std::ranges::any_of(table->users, multiplies_by_rows);
    return is_packed ? nullptr : gather_before_decoding(b, node);
  });
}

}  // namespace redpoll
