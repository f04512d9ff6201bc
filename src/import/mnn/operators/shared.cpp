#include "import/mnn/operators/shared.hpp"

#include <cmath>

#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::mnn {
namespace {

std::vector<int64_t> pads_of(const fb::Window2D& options) {
  return options.pads() != nullptr && options.pads()->size() > 0
             ? integers_of(options.pads())
             : std::vector<int64_t>{options.pad_y(), options.pad_x()};
}

}  // namespace

Value* truth(Builder& b, Value* x) {
  const bool was_bool = x->made_by<Cast>() != nullptr && x->producer->inputs[0]->dtype() == DType::kBool;
  return was_bool ? x->producer->inputs[0] : cast(b, x, DType::kBool);
}

Value* as_int32(Builder& b, Value* x) { return cast(b, x, DType::kInt32); }

Value* clip(Builder& b, Value* x, float low, float high) {
  if (low == -INFINITY && high == INFINITY) return x;
  if (!is_float(x->dtype())) {
    const auto bound = [&](double number) {
      return b.scalar(x->dtype(), std::clamp<double>(number, lowest_integer(x->dtype()), highest_integer(x->dtype())));
    };
    return clamp(b, x, bound(low), bound(high));
  }
  if (const auto* earlier = x->made_by<Unary>(); earlier != nullptr && earlier->function.kind == UnaryKind::kClamp) {
    const auto bounded = [&](float number) { return std::min(std::max(number, low), high); };
    return unary(b, {UnaryKind::kClamp, bounded(earlier->function.alpha), bounded(earlier->function.beta)},
                 x->producer->inputs[0]);
  }
  return unary(b, {UnaryKind::kClamp, low, high}, x);
}

Value* first_element(Builder& b, Value* x) {
  const Dim count = product(x->shape());
  return reshape(b, count == 1 ? x : slice_axis(b, reshape(b, x, {count}), 0, 0, 1), {});
}

Dim first_integer(Builder& b, Value* x) { return b.dim(first_element(b, x)); }

int64_t demand_integer(Builder& b, Value* x) { return demand_integers(first_element(b, x))[0]; }

Shape leading_integers(Builder& b, Value* x, int count) {
  Shape integers = b.dims(x);
  if (std::ssize(integers) > count) integers.resize(count);
  return integers;
}

Value* convert(Builder& b, Value* x, Format from, Format to) {
  if ((from == Format::NHWC) == (to == Format::NHWC) || x->rank() < 3) return x;
  Permutation order = identity_permutation(x->rank());
  std::rotate(order.begin() + 1, to == Format::NHWC ? order.begin() + 2 : order.end() - 1, order.end());
  // The converter wraps matrix products in reshapes to images of one pixel. As reshapes, all of that cancels.
  if (x->made_by<Reshape>() != nullptr && keeps_order(order, x->shape())) {
    return reshape(b, x, permuted(x->shape(), order));
  }
  return transpose(b, x, order);
}

Value* per_channel(Builder& b, const Tensor& vector, const Value* x, Format format) {
  if (vector.size() == 1) return reshape(b, b.constant(vector), {});
  const int axis = x->axis(format == Format::NHWC || x->rank() == 1 ? -1 : 1);
  b.require_equal(x->dim(axis), static_cast<int64_t>(vector.size()), "{} channels do not fit a vector of {}",
                  {x->dim(axis), static_cast<int64_t>(vector.size())});
  return along_axis(b, b.constant(vector), axis, x->rank());
}

Value* on_images(Builder& b, Value* x, Format format, int spatial_rank, FunctionRef<Value*(Value*)> function) {
  validate(x->rank() >= 2, "an image cannot have {} axes", x->rank());
  std::vector<int64_t> added;
  for (int axis = x->rank() - 1; axis <= spatial_rank; ++axis) added.push_back(axis);
  x = convert(b, x, format, Format::NHWC);
  Value* y = added.empty() ? function(x) : squeeze(b, function(unsqueeze(b, x, added)), added);
  return convert(b, y, Format::NHWC, format);
}

StoredWindow::StoredWindow(const Extents& taps, const Extents& strides, const std::vector<int64_t>& pads,
                           fb::Padding mode)
    : window(taps), pads_to_same(mode == fb::Padding::Same) {
  if (!strides.empty()) window.stride = strides;
  if (mode != fb::Padding::Explicit || pads.empty()) return;
  validate(std::ssize(pads) == taps.size() || std::ssize(pads) == 2 * int64_t{taps.size()},
           "{} pads are given for {} axes", pads.size(), taps.size());
  window.pad_begin = to_shape(std::span(pads).first(taps.size()));
  window.pad_end = to_shape(std::span(pads).last(taps.size()));
}

StoredWindow::StoredWindow(const fb::Window2D& options)
    : StoredWindow({options.kernel_y(), options.kernel_x()}, {options.stride_y(), options.stride_x()}, pads_of(options),
                   options.padding()) {
  window.dilation = {options.dilation_y(), options.dilation_x()};
}

Window StoredWindow::over(const Value* images) const {
  Window result = window;
  result.validate_for(images);
  if (pads_to_same) result.pad_to_same(images);
  return result;
}

}  // namespace redpoll::mnn
