#include "ops/core/pool.hpp"

#include "ops/core/scalar_math.hpp"

namespace redpoll {
namespace {

// How many taps of the window at `position` lie within the padded image.
int64_t padded_tap_count(const Window& window, const Extents& position, const Extents& padded) {
  int64_t count = 1;
  for (int axis = 0; axis < window.rank(); ++axis) {
    count *=
        std::min(window.size[axis], div_up(padded[axis] - position[axis] * window.stride[axis], window.dilation[axis]));
  }
  return count;
}

}  // namespace

Value* pool(Builder& b, PoolKind kind, Value* x, const Window& window, bool round_up) {
  if (kind != PoolKind::kMax && kind != PoolKind::kArgMax) validate_float(x);
  return b.add(std::make_shared<Pool>(kind, window), {x}, kind == PoolKind::kArgMax ? DType::kInt64 : x->dtype(),
               window.output_shape(b, x, x->dim(-1), round_up));
}

void Pool::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const TensorRef& out = call.output();
  const Extents pads = call.dims(window.pad_begin);
  const Extents image = spatial(in.shape);
  Extents padded = call.dims(window.pad_end);
  for (int axis = 0; axis < window.rank(); ++axis) padded[axis] += pads[axis] + image[axis];
  const ReduceKind reduction =
      kind == PoolKind::kMax || kind == PoolKind::kArgMax ? ReduceKind::kMax : ReduceKind::kSum;

  with_wide_type(in.dtype, [&]<class Wide>(Wide) {
    Extents position = Extents::filled(out.rank(), 0);
    for (int64_t i = 0; i < out.count(); ++i, advance(position, out.shape)) {
      auto total = identity_of<Wide>(reduction, in.dtype);
      int64_t count = 0;
      int64_t best_pixel = -1;
      for_each_tap(window, pads, spatial(position), image, [&](int64_t, int64_t pixel) {
        const auto value = in.get<Wide>((position[0] * image.product() + pixel) * in.shape.back() + position.back());
        if (count++ == 0 || value > total) best_pixel = pixel;
        apply(step_of(reduction), &total, &value, 1);
      });
      if (kind == PoolKind::kMeanWithPadding) count = padded_tap_count(window, spatial(position), padded);
      if (kind == PoolKind::kMean || kind == PoolKind::kMeanWithPadding) total /= static_cast<Wide>(count);
      if (kind == PoolKind::kArgMax) {
        out.set(i, best_pixel);
      } else {
        out.set(i, total);
      }
    }
  });
}

}  // namespace redpoll
