// The layers that TFLite and NNAPI define alike. Images are channels-last, and a bias may be null.
#pragma once

#include "ops/composite/encoding.hpp"
#include "ops/core/functions.hpp"
#include "ops/core/resize.hpp"
#include "ops/core/window.hpp"

namespace redpoll {

/// Numbered as in both formats.
enum class Activation { kNone = 0, kRelu = 1, kRelu1 = 2, kRelu6 = 3, kTanh = 4, kSigmoid = 6 };

/// Throws ModelError for a number that is none of the above.
UnaryFunction function_of(Activation activation);

Value* activate(Builder& b, Value* x, Activation activation);

Value* hard_swish(Builder& b, Value* x);

/// The quotient rounded down, for floats and for integers.
Value* floor_divide(Builder& b, Value* x, Value* y);

/// The seed of a random operator that has two, of which a pair of zeros stands for none.
std::optional<uint64_t> seed_from(int64_t first, int64_t second);

/// `x` times the transpose of `weights`, which is [units, depth], plus the bias.
Value* linear(Builder& b, Value* x, Value* weights, Value* bias);

/// The same, on the rows of `depth` elements that `x` holds whatever its shape.
Value* fully_connected(Builder& b, Value* x, Value* weights, Value* bias);

/// `weights` is [1, taps..., channels * multiplier].
Value* depthwise_conv(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t channels);

/// Sets the pads of a transposed convolution whose result has the spatial `extents`: those of the convolution that
/// leads back from there, which pads to the same size or not at all.
void pad_transposed(Window& window, const Value* x, const Shape& extents, bool is_same);

/// Takes and gives stored elements, and leaves them undecoded unless the encoding or the activation changes them.
Value* max_pool(Builder& b, Value* x, const Window& window, Activation activation, const Encoding& from,
                const Encoding& to);

/// The root of each window's mean square.
Value* l2_pool(Builder& b, Value* x, const Window& window);

Value* l2_normalize(Builder& b, Value* x, int64_t axis);

/// Of `beta` times x.
Value* scaled_softmax(Builder& b, Value* x, int64_t axis, float beta, bool logarithmic = false);

struct ImageSampling {
  Interpolation::Filter filter;
  bool aligns_corners;
  bool centers_pixels;
  Interpolation::Step step = Interpolation::Step::kExact;
};

Value* resize_image(Builder& b, Value* x, const Dim& height, const Dim& width, const ImageSampling& sampling);

/// The second half of a singular value decomposition filter. Weighs `history`, [batch, units * rank, steps], by
/// `weights`, [units * rank, steps], and adds up each unit's share.
Value* weigh_history(Builder& b, Value* history, Value* weights, Value* bias, int64_t rank);

}  // namespace redpoll
