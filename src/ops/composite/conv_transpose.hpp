#pragma once

#include "ops/core/window.hpp"

namespace redpoll {

/// The transpose of a convolution: each input pixel adds a window of weights to the result.
///
/// `x` is [batch, spatial..., channels] and `weights` is [channels, taps..., filters / groups]; `bias` may be null.
/// The window's pads are cut off the result, and negative ones extend it.
///
/// It needs no operator of its own. The pixels at each offset within the stride are a plain convolution with that
/// offset's share of the taps, so no work goes to the gaps between the input pixels. Offsets with shares of one shape
/// have one Conv. The shares are not filled up with zeros, which would spread an infinity or a NaN to further pixels.
Value* conv_transpose(Builder& b, Value* x, Value* weights, Value* bias, const Window& window, int64_t groups = 1);

/// The result's extent along a spatial axis before the pads are cut off.
Dim uncut_extent(const Value* x, const Window& window, int axis);

}  // namespace redpoll
