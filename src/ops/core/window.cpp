#include "ops/core/window.hpp"

namespace redpoll {
namespace {

// Keeps all arithmetic on one window's coordinates far from overflow.
constexpr int64_t kMaxWindowNumber = int64_t{1} << 24;

}  // namespace

Window::Window(const Extents& taps)
    : size(taps),
      stride(Extents::filled(taps.size(), 1)),
      dilation(stride),
      pad_begin(taps.size(), 0),
      pad_end(pad_begin) {}

void Window::validate_for(const Value* x) const {
  validate(rank() >= 1 && x->rank() == rank() + 2, "a window of {} axes does not fit a tensor of {}", rank(),
           x->rank());
  validate(stride.size() == rank() && dilation.size() == rank() && std::ssize(pad_begin) == rank() &&
               std::ssize(pad_end) == rank(),
           "strides, dilations and pads must each be given for {} axes", rank());
  for (const Extents& numbers : {size, stride, dilation}) {
    if (std::ranges::any_of(numbers, [](int64_t number) { return number < 1 || number > kMaxWindowNumber; }))
      fail<ModelError>("{} cannot be a window's size, strides or dilations", to_string(numbers));
  }
  checked_count(size);
}

void Window::pad_to_same(const Value* x, bool odd_one_at_end) {
  validate_for(x);
  for (int axis = 0; axis < rank(); ++axis) {
    const Dim& length = x->dim(axis + 1);
    const Dim total = stride[axis] == 1
                          ? span(axis) - 1
                          : max((ceil_div(length, stride[axis]) - 1) * stride[axis] + span(axis) - length, 0);
    const Dim half = floor_div(total, 2);
    pad_begin[axis] = odd_one_at_end ? half : total - half;
    pad_end[axis] = total - pad_begin[axis];
  }
}

Shape Window::output_shape(Builder& b, const Value* x, const Dim& channels, bool round_up) const {
  validate_for(x);
  Shape shape{x->dim(0)};
  for (int axis = 0; axis < rank(); ++axis) {
    const Dim& length = x->dim(axis + 1);
    for (const Dim& amount : {pad_begin[axis], pad_end[axis]}) {
      if (amount.is_constant() && (amount.constant() < 0 || amount.constant() > kMaxWindowNumber))
        fail<ModelError>("{} cannot be a window's padding", to_string(amount));
    }
    // With a stride of 1 the parts other than the length mostly cancel, and the length then stays as it is.
    const Dim room = length + (pad_begin[axis] + pad_end[axis] - span(axis) + stride[axis]);
    Dim count = (round_up ? ceil_div : floor_div)(room, stride[axis]);
    // Rounding up adds no window that would start beyond the input.
    if (round_up) count = count - less_equal(length + pad_begin[axis], (count - 1) * stride[axis]);
    const bool can_exceed = may_exceed_image && less(pad_begin[axis] + pad_end[axis], span(axis) - 1) == 1;
    if (can_exceed && !round_up && stride[axis] > 1) count = max(count, less(0, room));
    if (count != length) {
      b.require(either(can_exceed ? less(-stride[axis], room) : less(0, count), equal(length, 0)),
                "a window of {} does not fit an axis of length {}", {span(axis), length});
    }
    shape.push_back(count);
  }
  shape.push_back(channels);
  return shape;
}

}  // namespace redpoll
