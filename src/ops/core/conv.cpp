#include "ops/core/conv.hpp"

#include "ops/builder/deferred.hpp"
#include "ops/core/dot.hpp"

namespace redpoll {
namespace {

// Checks the operands, and returns those that are given.
Values conv_operands(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t channels,
                     int64_t filters) {
  validate_same_dtype(x, weights);
  validate(x->dtype() != DType::kBool, "the operands cannot be bool");
  if (spatial(demand_extents(weights)) != window.size)
    fail<ModelError>("the window {} is not that of the weights", to_string(window.size));
  b.require_equal(x->dim(-1), channels, "the input has {} channels, but the weights are for {}",
                  {x->dim(-1), channels});
  if (bias == nullptr) return {x, weights};
  validate_same_dtype(x, bias);
  b.require(bias->rank() == 1 ? equal(bias->dim(0), filters) : 0, "the bias has the shape {}, but there are {} filters",
            {bias->shape(), filters});
  return {x, weights, bias};
}

Extents grouped_weights(const Value* x, const Value* weights, const Window& window, int64_t groups) {
  window.validate_for(x);
  validate(weights->rank() == x->rank(), "the weights have {} axes and the input {}", weights->rank(), x->rank());
  const Extents extents = demand_extents(weights);
  validate(groups >= 1 && extents[0] % groups == 0, "{} channels cannot form {} groups", extents[0], groups);
  return extents;
}

}  // namespace

Value* conv(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t groups) {
  const Extents extents = grouped_weights(x, weights, window, groups);
  Values operands = conv_operands(b, x, weights, bias, window, checked_mul(extents.back(), groups), extents[0]);
  return b.add(std::make_shared<Conv>(window, groups), std::move(operands), x->dtype(),
               window.output_shape(b, x, extents[0]));
}

void Conv::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const TensorRef& weights = call.input(1);
  const TensorRef& out = call.output();
  const Extents pads = call.dims(window.pad_begin);
  const Extents image = spatial(in.shape);
  const int64_t taps = window.size.product();
  const int64_t depth = weights.shape.back();

  with_sum_type(out.dtype, [&]<class Sum>(Sum) {
    Extents position = Extents::filled(out.rank(), 0);
    for (int64_t i = 0; i < out.count(); ++i, advance(position, out.shape)) {
      const int64_t filter = position.back();
      const int64_t first_channel = filter / (out.shape.back() / groups) * depth;
      Sum sum = call.inputs.size() > 2 ? call.input(2).get<Sum>(filter) : 0;
      for_each_tap(window, pads, spatial(position), image, [&](int64_t tap, int64_t pixel) {
        const int64_t first = (position[0] * image.product() + pixel) * in.shape.back() + first_channel;
        sum += dot<Sum>({in, first}, {weights, (filter * taps + tap) * depth}, depth);
      });
      out.set(i, sum);
    }
  });
}

}  // namespace redpoll
