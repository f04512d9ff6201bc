#include "backends/vulkan/layouts.hpp"

namespace redpoll::vulkan {

int to_int(int64_t number) {
  if (number != static_cast<int>(number)) fail<LimitError>("a size of {} is beyond what the GPU can count", number);
  return static_cast<int>(number);
}

glsl::Nest nest_of(const Extents& shape, std::span<const Layout> operands) {
  std::vector<Extents> strides;
  for (const Layout& operand : operands) strides.push_back(operand.strides);
  const LoopNest loops(shape, strides);
  glsl::Nest nest{.rank = loops.rank()};
  for (int axis = 0; axis < loops.rank(); ++axis) {
    const int place = loops.rank() - 1 - axis;
    nest.extents[place / 4][place % 4] = to_int(loops.shape[axis]);
    for (int i = 0; i < std::ssize(operands); ++i) nest.strides[place][i] = to_int(loops.strides[i][axis]);
  }
  for (int i = 0; i < std::ssize(operands); ++i) nest.offsets[i] = to_int(operands[i].offset);
  return nest;
}

glsl::Sliding sliding_of(const Window& window, const Call& call) {
  const Extents& image = call.input(0).shape;
  const Extents& result = call.output().shape;
  const glsl::ivec4 ones{{1, 1, 1, 1}};
  glsl::Sliding sliding{ones, ones, ones, ones, ones};
  sliding.image[3] = to_int(image.back());
  sliding.result[3] = to_int(result.back());
  for (int axis = 0, place = kMaxWindowRank - window.rank(); axis < window.rank(); ++axis, ++place) {
    sliding.image[place] = to_int(image[axis + 1]);
    sliding.result[place] = to_int(result[axis + 1]);
    sliding.size[place] = to_int(window.size[axis]);
    sliding.stride[place] = to_int(window.stride[axis]);
    sliding.dilation[place] = to_int(window.dilation[axis]);
    sliding.pad_begin[place] = to_int(call.dims(window.pad_begin[axis]));
    sliding.pad_end[place] = to_int(call.dims(window.pad_end[axis]));
    // No coordinate that a shader forms is greater.
    to_int(image[axis + 1] + std::abs(sliding.pad_begin[place]) + std::abs(int64_t{sliding.pad_end[place]}) +
           window.span(axis) + window.dilation[axis] + glsl::kDepthwisePixels * window.stride[axis]);
  }
  return sliding;
}

bool is_in_quads(const Dim& extent) { return floor_div(extent, 4) * 4 == extent; }

bool has_rows_in_quads(const Value* value) { return value->rank() > 0 && is_in_quads(value->dim(-1)); }

bool is_dense_along(const StridedView& view, int axis_from_end) {
  return std::ssize(view.shape) < axis_from_end || view.shape.end()[-axis_from_end] == 1 ||
         view.strides.end()[-axis_from_end] == 1;
}

bool is_in_quads_along(const StridedView& view, int axis_from_end) {
  const size_t along = view.shape.size() - axis_from_end;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (axis != along && view.shape[axis] != 1 && !is_in_quads(view.strides[axis])) return false;
  }
  return view.strides[along] == 1 && is_in_quads(view.shape[along]) && is_in_quads(view.offset);
}

}  // namespace redpoll::vulkan
