// Convolution and pooling.
#include "backends/vulkan/ops/product.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::vulkan {
namespace {

std::string_view refuse_window(const Window& window) {
  return window.rank() > kMaxWindowRank || window.rank() == 0 ? "its window needs one to three axes" : "";
}

// Each result then reads its own pixel alone, and the image is the left operand as it lies.
bool is_pointwise(const Window& window) {
  const Shape none(window.rank(), 0);
  return window.taps() == 1 && window.stride == window.size && window.pad_begin == none && window.pad_end == none;
}

// The groups are the batch of the product.
DeviceOp implicit_gemm(const Node& node) {
  const Conv& conv = *node.as<Conv>();
  const Extents weights = constant_extents(node.inputs[1]->shape());
  const int64_t channels = weights.back();
  const int64_t filters = weights[0] / conv.groups;
  const int64_t depth = weights.product(1, weights.size());
  const ProductForm form{.is_conv = !is_pointwise(conv.window),
                         .has_left_quads = channels % 4 == 0,
                         .has_right_quads = depth % 4 == 0,
                         .is_right_along_k = true};
  const Shape& result = node.output()->shape();
  const Product shaders(form, product(std::span(result).first(result.size() - 1)), filters, depth);
  const auto prepare = [=](const Call& call) {
    const TensorRef& out = call.output();
    const std::array groups{Layout{{channels}}, Layout{{filters * depth}}, Layout{{filters}}, Layout{{filters}}};
    const glsl::ProductParameters p{.batch = nest_of({conv.groups}, groups),
                                    .window = sliding_of(conv.window, call),
                                    .m = to_int(out.count() / out.shape.back()),
                                    .n = to_int(filters),
                                    .k = to_int(depth),
                                    .left_row_stride = to_int(call.input(0).shape.back()),
                                    .left_depth_stride = 1,
                                    .right_depth_stride = 1,
                                    .right_column_stride = to_int(depth),
                                    .result_row_stride = to_int(out.shape.back()),
                                    .group_channels = to_int(channels)};
    return shaders.work(call, p, conv.groups);
  };
  return {"Conv", shaders.passes({input(0), {Binding::Kind::kWeights, 1}}), prepare};
}

DeviceOp depthwise(const Node& node) {
  constexpr int64_t kMostUnrolledTaps = 7;
  const Window& window = node.as<Conv>()->window;
  const int64_t filters_per_channel = node.inputs[1]->dim(0).constant() / node.as<Conv>()->groups;
  const bool has_quads = filters_per_channel == 1 && has_rows_in_quads(node.output());
  const int64_t taps = window.dilation.back() == 1 && window.size.back() <= kMostUnrolledTaps ? window.size.back() : 1;
  const auto prepare = [=](const Call& call) {
    const int64_t count = call.output().count();
    glsl::Sliding p = sliding_of(window, call);
    p.count = to_int(count / p.result[2] * div_up(p.result[2], glsl::kDepthwisePixels) / (has_quads ? 4 : 1));
    Work work{"depthwise", 2 * static_cast<double>(count) * window.taps()};
    work.add(0, groups_for(p.count), p, 4 * window.size.product() / taps);
    return work;
  };
  const Pass pass{"depthwise",
                  {to_int(taps), to_int(window.stride.back()), to_int(filters_per_channel)},
                  {input(0), {Binding::Kind::kWeights, 1}},
                  has_quads};
  return {"Conv", {pass}, prepare};
}

Value* lower_conv(Builder& b, const Node& node, Lowering& /*lowering*/) {
  const Value* out = node.output();
  Value* weights = node.inputs[1];
  const bool is_depthwise = node.as<Conv>()->groups > 1 && weights->dim(-1) == 1 && weights->dim(0) != 0;
  DeviceOp op = is_depthwise ? depthwise(node) : implicit_gemm(node);
  Values inputs{node.inputs[0], is_depthwise ? transpose(b, flatten(b, weights, 1), {1, 0}) : weights};
  if (node.inputs.size() > 2) append_along(op, inputs, glsl::kAdd, node.inputs[2], out->shape(), out->rank() - 1);
  return add_device_op(b, std::move(op), std::move(inputs), out->type);
}

std::string_view refuse_conv(const Node& node) {
  const std::string_view reason = refuse_window(node.as<Conv>()->window);
  return reason.empty() ? refuse_depth(product(std::span(node.inputs[1]->shape()).subspan(1))) : reason;
}

std::string_view refuse_pool(const Node& node) {
  return node.output()->dtype() == DType::kBool ? "it pools bools" : refuse_window(node.as<Pool>()->window);
}

Value* lower_pool(Builder& b, const Node& node, Lowering& /*lowering*/) {
  const Pool& pool = *node.as<Pool>();
  int kind = pool.kind == PoolKind::kMean ? glsl::kMeanPool : glsl::kPaddedMeanPool;
  if (pool.kind == PoolKind::kMax) kind = glsl::kMaxPool;
  if (pool.kind == PoolKind::kSum) kind = glsl::kSumPool;
  const bool has_quads = has_rows_in_quads(node.output());
  const auto prepare = [window = pool.window, has_quads](const Call& call) {
    glsl::Sliding p = sliding_of(window, call);
    p.count = to_int(call.output().count() / (has_quads ? 4 : 1));
    int64_t trips = 0;
    for (int axis = kMaxWindowRank; axis-- > 0;) trips = (trips + 1) * std::min(p.size[axis], p.image[axis]) + 1;
    Work work{"window"};
    work.add(0, groups_for(p.count), p, trips);
    return work;
  };
  return add_device_op(b, {"Pool", {{"pool", {kind}, {input(0)}, has_quads}}, prepare}, node.inputs,
                       node.output()->type);
}

}  // namespace

const Family kConv{Family::Gain::kMuch, lower_conv, refuse_conv};
const Family kPool{Family::Gain::kSome, lower_pool, refuse_pool};

}  // namespace redpoll::vulkan
