// Matrix products, whose right operand may be compressed weights.
#include "backends/vulkan/ops/product.hpp"
#include "ops/core/decompress.hpp"
#include "passes/pattern.hpp"

namespace redpoll::vulkan {
namespace {

constexpr int kNoFormat = -1;

int format_of(const Decompress& op) {
  using Named = std::pair<std::string_view, int>;
  static constexpr Named kFormats[]{
      {"F32", glsl::kReals},    {"F16", glsl::kHalfWords}, {"BF16", glsl::kBFloatWords}, {"Q8_0", glsl::kQ8_0},
      {"Q4_0", glsl::kQ4_0},    {"Q4_1", glsl::kQ4_1},     {"Q5_0", glsl::kQ5_0},        {"Q5_1", glsl::kQ5_1},
      {"IQ4_NL", glsl::kIq4Nl}, {"Q2_K", glsl::kQ2K},      {"Q3_K", glsl::kQ3K},         {"Q4_K", glsl::kQ4K},
      {"Q5_K", glsl::kQ5K},     {"Q6_K", glsl::kQ6K},      {"IQ4_XS", glsl::kIq4Xs},
  };
  if (op.block_type != nullptr) {
    const auto* found = std::ranges::find(kFormats, op.block_type->name, &Named::first);
    return found != std::end(kFormats) ? found->second : kNoFormat;
  }
  if (op.is_quantized()) return glsl::kCodes;
  if (op.code == DType::kFloat32) return glsl::kReals;
  return op.code == DType::kFloat16 ? glsl::kHalfWords : (op.code == DType::kBFloat16 ? glsl::kBFloatWords : kNoFormat);
}

std::string_view refuse_matmul(const Node& node) {
  const Node* weights = compressed_weights(node.inputs[1]);
  const std::string_view too_deep = refuse_depth(node.inputs[0]->dim(-1));
  if (weights == nullptr || !too_deep.empty()) return too_deep;
  const Decompress& op = *weights->as<Decompress>();
  const bool is_by_rows = weights != node.inputs[1]->producer;
  const bool splits_quads = op.block % 4 != 0 && weights->output()->dim(1) != op.block;
  const bool is_readable = format_of(op) != kNoFormat && (!op.is_quantized() || (is_by_rows && !splits_quads));
  return is_readable ? "" : "no shader reads its form of weights";
}

// Everything about a product that is known at load.
struct MatrixProduct {
  Work operator()(const Call& call) const {
    const Extents& shape = call.output().shape;
    const int rank = shape.size();
    const StridedOperand x(call.input(0), left, rank, call.dims);
    const StridedOperand y(call.input(1), right, rank, call.dims);

    // Where the right operand is the same all along, the axes of the batch merge with the rows.
    std::array strides{x.strides, y.strides, dense_strides(shape)};
    strides[1][rank - 2] = 0;
    LoopNest loops(shape.sub(0, rank - 1), strides);
    const bool has_rows = loops.strides[1].back() == 0;
    glsl::ProductParameters p{.m = has_rows ? to_int(std::exchange(loops.shape.back(), 1)) : 1,
                              .n = to_int(shape.back()),
                              .k = to_int(x.shape.back()),
                              .left_row_stride = to_int(loops.strides[0].back()),
                              .left_depth_stride = to_int(x.strides.back()),
                              .right_depth_stride = to_int(y.row_stride()),
                              .right_column_stride = to_int(is_quantized ? call.input(1).shape[1] : y.strides.back()),
                              .result_row_stride = to_int(shape.back()),
                              .scales_per_row = to_int(scales_per_row)};
    p.batch = nest_of(loops.shape, std::array{Layout{loops.strides[0], x.offset}, Layout{loops.strides[1], y.offset},
                                              Layout{loops.strides[2]}});
    return product.work(call, p, loops.shape.product());
  }

  Product product;
  StridedView left;
  StridedView right;
  bool is_quantized;
  int64_t scales_per_row;
};

Value* lower_matmul(Builder& b, const Node& node, Lowering& lowering) {
  const Value* out = node.output();
  const Traced left = lowering.trace(node.inputs[0], [](const StridedView& view) { return is_dense_along(view, 1); });
  const Traced right = lowering.trace(
      node.inputs[1], [](const StridedView& view) { return is_dense_along(view, 1) || is_dense_along(view, 2); });
  ProductForm form{.has_left_quads = is_in_quads_along(left.view, 1),
                   .is_right_along_k = right.view.strides.end()[-2] == 1};
  form.has_right_quads = is_in_quads_along(right.view, form.is_right_along_k ? 2 : 1);
  Values inputs{left.source, right.source};
  std::vector<Binding> operands{input(0), {Binding::Kind::kWeights, 1}};

  int64_t scales_per_row = 0;
  if (const Node* weights = compressed_weights(node.inputs[1])) {
    const Decompress& op = *weights->as<Decompress>();
    inputs.pop_back();
    inputs.insert(inputs.end(), weights->inputs.begin(), weights->inputs.end());
    form.format = format_of(op);
    if (op.code != DType::kFloat32) operands.pop_back();
    while (operands.size() < inputs.size()) operands.push_back({Binding::Kind::kBytes, operands.size()});
    if (op.is_quantized()) form.block_size = to_int(op.block_type != nullptr ? op.block_type->bytes : op.block);
    if (form.format == glsl::kCodes) {
      form.code_bits = bits_of(op.code);
      form.has_zero_points = op.has_zero_points;
      scales_per_row = weights->inputs[Decompress::kScales]->dim(1).constant();
    }
  }

  const Shape& y = node.inputs[1]->shape();
  const bool shares_right = product(std::span(y).first(y.size() - 2)) == 1;
  const Dim rows = shares_right ? product(std::span(out->shape()).first(out->rank() - 1)) : out->dim(-2);
  const Product shaders(form, rows, out->dim(-1), y.end()[-2]);
  DeviceOp op("MatMul", shaders.passes(operands),
              MatrixProduct{shaders, left.view, right.view, form.format >= glsl::kCodes, scales_per_row});
  if (node.inputs.size() > 2) append_along(op, inputs, glsl::kAdd, node.inputs[2], out->shape(), out->rank() - 1);
  return add_device_op(b, std::move(op), std::move(inputs), out->type);
}

}  // namespace

const Node* compressed_weights(const Value* value) {
  static const Pattern matrix = pattern::op<Decompress>({pattern::rest(pattern::constant())});
  static const Pattern weights = pattern::op<Transpose>({matrix}) | matrix;
  const Match m = weights.match(value);
  return m && value->rank() == 2 ? &m.node(matrix) : nullptr;
}

const Family kMatMul{Family::Gain::kMuch, lower_matmul, refuse_matmul};

}  // namespace redpoll::vulkan
