// Convolutions and matrix products become the operators that have kernels, and take in how their operands are stored.
#include <map>

#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/fusion/rewrites.hpp"
#include "backends/cpu/gemm/packed_matrix.hpp"
#include "base/mapped_tensor.hpp"
#include "ops/core/expert_matmul.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/reshape.hpp"
#include "passes/pattern.hpp"
#include "passes/rewrite.hpp"

namespace redpoll::cpu {
namespace {

// A matrix that settle_weights has left as it is stored.
const Pattern& compressed_matrix() {
  static const Pattern matrix = pattern::op<Decompress>({pattern::rest(pattern::constant())});
  return matrix;
}

Value* expand_if_formatless(Builder& b, const Node& node) {
  if (!compressed_matrix().match(node.output())) return nullptr;
  const Decompress& form = *node.as<Decompress>();
  // Packing would make a copy of it.
  if (form.code == DType::kFloat32 && form.block_type == nullptr && is_mapped(*node.inputs[0]->constant))
    return node.inputs[0];
  const Extents shape = constant_extents(node.output()->shape());
  if (find_format(microkernels_for(Isa::kPortable), form, shape[1]) != nullptr) return nullptr;
  return b.constant(form.expand(node.inputs, shape, b.memory()));
}

Value* add_gemm(Builder& b, std::shared_ptr<GemmOp> op, Values inputs, Value* bias, const Value* result) {
  if (bias != nullptr) {
    op->epilogue.steps.push_back({EpilogueStep::Kind::kBias, inputs.size()});
    inputs.push_back(bias);
  }
  return add_fused(b, std::move(op), std::move(inputs), result);
}

Value* fuse_conv(Builder& b, const Node& node) {
  static const Pattern x, weights, bias;
  static const Pattern convolution = pattern::op<Conv>({x, weights, pattern::optional(bias)});
  const Match m = convolution.match(node.output());
  if (!m) return nullptr;
  return add_gemm(b, std::make_shared<FusedConv>(m.op<Conv>(convolution)), {m[x], m[weights]}, m[bias], node.output());
}

Value* fuse_gather(Builder& b, const Node& node) {
  static const Pattern indices;
  static const Pattern look_up = pattern::op<Gather>({compressed_matrix(), indices}, [](const Gather& op) {
    return op.addressing.kind == Addressing::Kind::kAxis && op.addressing.axis == 0;
  });
  const Match m = look_up.match(node.output());
  if (!m) return nullptr;
  const Node& table = m.node(compressed_matrix());
  if (table.as<Decompress>()->block_type != nullptr) return nullptr;
  Values inputs = table.inputs;
  inputs.insert(inputs.begin(), m[indices]);
  const StoredMatrix matrix{*table.as<Decompress>(), constant_extents(table.output()->shape()), true};
  return add_fused(b, std::make_shared<PackedGather>(matrix), std::move(inputs), node.output());
}

class MatMulFusion {
 public:
  Value* operator()(Builder& b, const Node& node) {
    static const Pattern x, y, bias;
    static const Pattern transposed_x =
        pattern::op<Transpose>({x}, [](const Transpose& op) { return keeps_last_axis(op.permutation); });
    static const Pattern matrix = compressed_matrix() | y;
    // That is what simplify_transposes makes of the transpose of one row.
    static const Pattern one_column =
        pattern::op<Reshape>({compressed_matrix() & matrix}).where([](const Value* column) {
          return column->shape() == Shape{column->producer->inputs[0]->dim(1), 1};
        });
    static const Pattern transposed_y = pattern::op<Transpose>({matrix});
    static const Pattern product =
        pattern::op<MatMul>({transposed_x | x, transposed_y | one_column | matrix, pattern::optional(bias)});
    const Match m = product.match(node.output());
    if (!m) return nullptr;

    Value* right = m[matrix];
    auto op = std::make_shared<FusedMatMul>();
    op->left =
        m[transposed_x] != nullptr ? m.op<Transpose>(transposed_x).permutation : identity_permutation(m[x]->rank());
    op->right =
        m[transposed_y] != nullptr ? m.op<Transpose>(transposed_y).permutation : identity_permutation(right->rank());
    if (m[one_column] != nullptr) op->right = {1, 0};
    op->result = identity_permutation(node.output()->rank());
    Values inputs{m[x], right};
    const bool is_transposed = op->right[0] != 0;
    const auto* form = m[compressed_matrix()] != nullptr ? right->made_by<Decompress>() : nullptr;
    if (form != nullptr && (is_transposed || is_float(form->code))) {
      const StoredMatrix stored{*form, constant_extents(right->shape()), is_transposed};
      Value* rows = int8_rows(b, m[x], stored);
      if (rows != nullptr || takes_floats(*form)) {
        op->weights = stored;
        op->takes_int8 = rows != nullptr;
        inputs = right->producer->inputs;
        inputs.insert(inputs.begin(), rows != nullptr ? rows : m[x]);
      }
    } else if (right->constant && right->rank() == 2 && !is_mapped(*right->constant)) {
      op->weights = {Decompress(DType::kFloat32), constant_extents(right->shape()), is_transposed};
    }
    return add_gemm(b, std::move(op), std::move(inputs), m[bias], node.output());
  }

  Value* fuse_experts(Builder& b, const Node& node) {
    static const Pattern x, choices, product = pattern::op<ExpertMatMul>({x, compressed_matrix(), choices});
    const Match m = product.match(node.output());
    if (!m) return nullptr;
    const Node& weights = m.node(compressed_matrix());
    const StoredMatrix stored{*weights.as<Decompress>(), constant_extents(weights.output()->shape()), true,
                              node.output()->dim(1).constant()};
    if (stored.form.block_type == nullptr && !stored.form.is_quantized()) return nullptr;
    Value* rows = int8_rows(b, m[x], stored);
    if (rows == nullptr && !takes_floats(stored.form)) return nullptr;
    Values inputs = weights.inputs;
    inputs.insert(inputs.begin(), rows != nullptr ? rows : m[x]);
    inputs.push_back(m[choices]);
    return add_fused(b, std::make_shared<PackedExperts>(stored), std::move(inputs), node.output());
  }

 private:
  static bool takes_floats(const Decompress& form) { return form.block_type == nullptr || !form.is_quantized(); }

  // Products with the same left operand share its int8 form.
  Value* int8_rows(Builder& b, const Value* rounded, const StoredMatrix& weights) {
    const auto* op = rounded->made_by<FakeQuantize>();
    if (op == nullptr || !weights.form.is_quantized() || op->group != rounding_span_for(weights.form, weights.k()))
      return nullptr;
    Value* x = rounded->producer->inputs[0];
    const int64_t group = group_size_for(weights.form, weights.k());
    Value*& rows = quantized_[{x, group, op->group}];
    if (rows != nullptr) return rows;
    Shape shape = x->shape();
    shape.back() = int8_row_bytes(weights.k(), group);
    return rows = b.add_unfolded(std::make_shared<QuantizeGroups>(group, op->group), {x},
                                 {Type::tensor(DType::kUInt8, shape)})
                      .output();
  }

  std::map<std::tuple<const Value*, int64_t, int64_t>, Value*> quantized_;
};

}  // namespace

void fuse_gemms(Graph& graph, const MemoryBudget& memory) {
  MatMulFusion fuse_matmul;
  rewrite(graph, memory, [&](Builder& b, const Node& node) -> Value* {
    if (!is_float32(node.output())) return nullptr;
    if (node.as<Decompress>() != nullptr) return expand_if_formatless(b, node);
    if (node.as<Conv>() != nullptr) return fuse_conv(b, node);
    if (node.as<ExpertMatMul>() != nullptr) return fuse_matmul.fuse_experts(b, node);
    return node.as<MatMul>() != nullptr ? fuse_matmul(b, node) : fuse_gather(b, node);
  });
}

}  // namespace redpoll::cpu
