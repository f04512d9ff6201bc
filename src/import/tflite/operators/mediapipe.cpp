// MediaPipe's custom operators, which LiteRT's default delegate runs. Their options are a list of int32.
#include <cstring>

#include "import/tflite/operators/tables.hpp"
#include "ops/composite/conv_transpose.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/rearrange.hpp"

namespace redpoll::tflite {
namespace {

// The first `count` of the list are given. A convolution has only the padding and the strides.
struct PackedOptions {
  PackedOptions(const Operation& n, size_t count) {
    const std::string& stored = n.def().custom_options;
    validate(stored.size() >= count * sizeof(int32_t), "the options have only {} bytes", stored.size());
    std::array<int32_t, 6> numbers{};
    std::memcpy(numbers.data(), stored.data(), count * sizeof(int32_t));
    const auto [padding, stride_x, stride_y, width, height, activation] = numbers;
    validate(padding == 1 || padding == 2, "there is no padding number {}", padding);
    if (activation != 0) fail<UnsupportedError>("an activation");
    is_same = padding == 1;
    stride = {stride_y, stride_x};
    size = {height, width};
  }

  bool is_same;
  Extents stride;
  Extents size;
};

// The result is cut by as much as the declared shapes show.
Values lower_transpose_conv_with_bias(Builder& b, Operation& n) {
  const PackedOptions options(n, 3);
  Value* x = n.real(0);
  validate(n[1]->rank() == 4, "the weights cannot have {} axes", n[1]->rank());
  Window window(spatial(demand_extents(n[1])));
  window.stride = options.stride;
  window.validate_for(x);
  const bool has_shapes = n.input(0).shape.size() == 4 && n.output().shape.size() == 4;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t stride = window.stride[axis];
    const int64_t declared = has_shapes ? n.output().shape[axis + 1] - n.input(0).shape[axis + 1] * stride : 0;
    const int64_t overhang = window.size[axis] - stride;
    const int64_t cut = options.is_same ? overhang + std::clamp<int64_t>(-declared, 0, stride - 1)
                                        : -std::clamp<int64_t>(has_shapes ? declared - overhang : 0, 0, stride - 1);
    window.pad_begin[axis] = std::max<int64_t>(cut, 0) / 2;
    window.pad_end[axis] = cut - window.pad_begin[axis];
  }
  return {conv_transpose(b, x, transpose(b, n.weights(1), {3, 1, 2, 0}), n.bias(2, 0, 1), window)};
}

// The pools are tiles that do not overlap.
PackedOptions tiles_of(const Operation& n) {
  const PackedOptions options(n, 6);
  Window window(options.size);
  window.validate_for(n[0]);
  if (options.stride != options.size) fail<UnsupportedError>("strides other than the window's size");
  return options;
}

// The second output numbers the taps column by column. It is declared as float32, but holds the bits of integers.
Values lower_pool_with_places(Builder& b, Operation& n) {
  const PackedOptions options = tiles_of(n);
  Value* x = n.real(0);
  Shape before(4, 0);
  Shape after(4, 0);
  Shape tiled{x->dim(0)};
  for (int axis = 0; axis < 2; ++axis) {
    const Dim& length = x->dim(axis + 1);
    const Dim count = (options.is_same ? ceil_div : floor_div)(length, options.size[axis]);
    const Dim extra = count * options.size[axis] - length;
    before[axis + 1] = options.is_same ? floor_div(extra, 2) : 0;
    after[axis + 1] = extra - before[axis + 1];
    tiled.insert(tiled.end(), {count, options.size[axis]});
  }
  tiled.push_back(x->dim(3));
  Value* tiles = transpose(b, reshape(b, pad(b, x, before, after, PadMode::kEdge), tiled), {0, 1, 3, 4, 2, 5});
  tiles = reshape(b, tiles, {tiled[0], tiled[1], tiled[3], options.size.product(), tiled[5]});
  Value* places = cast(b, arg_reduce(b, ReduceKind::kMax, tiles, 3, false), DType::kInt32);
  return {reduce(b, ReduceKind::kMax, tiles, {3}, false), reinterpret(b, places, n.output(1).encoding.dtype)};
}

Values lower_unpool(Builder& b, Operation& n) {
  const PackedOptions options = tiles_of(n);
  // TensorFlow Addons has an operator of this name, whose int32 places count through the whole image.
  if (n[1]->dtype() != DType::kFloat32) fail<UnsupportedError>("places of {}", name_of(n[1]->dtype()));
  Value* x = n.real(0);
  const Shape& shape = x->shape();
  const int64_t height = options.size[0];
  const int64_t width = options.size[1];
  Value* places = forbid_negative(b, reshape(b, reinterpret(b, n[1], DType::kInt32), shape));
  Value* tiles = filled(b, x->dtype(), {shape[0], shape[1], shape[2], width * height, shape[3]}, 0);
  tiles = scatter_elements(b, tiles, unsqueeze(b, places, {3}), unsqueeze(b, x, {3}), 3);
  tiles = transpose(b, reshape(b, tiles, {shape[0], shape[1], shape[2], width, height, shape[3]}), {0, 1, 4, 2, 3, 5});
  return {reshape(b, tiles, {shape[0], shape[1] * height, shape[2] * width, shape[3]})};
}

constexpr OperatorEntry kMediapipeTable[] = {
    {"custom.Convolution2DTransposeBias", lower_transpose_conv_with_bias},
    {"custom.MaxPoolingWithArgmax2D", lower_pool_with_places},
    {"custom.MaxUnpooling2D", lower_unpool},
};

}  // namespace

OperatorTable mediapipe_operators() { return kMediapipeTable; }

}  // namespace redpoll::tflite
