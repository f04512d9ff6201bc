// What several families of operators need.
#pragma once

#include "base/function_ref.hpp"
#include "import/mnn/operation.hpp"
#include "ops/core/functions.hpp"
#include "ops/core/window.hpp"

namespace redpoll::mnn {

/// Whether a file's operators came from a format that gives them a meaning of its own. That holds where MNN computes
/// another. Files that MNN's own API writes claim to be from Caffe.
inline bool is_translated(fb::Source source) { return source != fb::Source::Caffe; }

/// MNN keeps truths in int32. These go to bool and back.
Value* truth(Builder& b, Value* x);
Value* as_int32(Builder& b, Value* x);

/// Bounds `x`, merging with a bound that was just applied.
Value* clip(Builder& b, Value* x, float low, float high);

/// Where MNN wants one number, it reads the first element of a tensor of any shape.
Value* first_element(Builder& b, Value* x);
Dim first_integer(Builder& b, Value* x);

/// The same, where it must be known before the nodes can be built.
int64_t demand_integer(Builder& b, Value* x);

/// Where MNN wants `count` integers, it reads no further.
Shape leading_integers(Builder& b, Value* x, int count);

/// Orders the axes of `x` as the other format has them.
Value* convert(Builder& b, Value* x, Format from, Format to);

/// Shapes a vector to broadcast along the channels of `x`.
Value* per_channel(Builder& b, const Tensor& vector, const Value* x, Format format);

/// Applies `function` to `x` as channels-last images with `spatial_rank` axes between the batch and the channels. Axes
/// that `x` lacks count as 1.
Value* on_images(Builder& b, Value* x, Format format, int spatial_rank, FunctionRef<Value*(Value*)> function);

/// A window as the file gives it: its padding may depend on the image.
struct StoredWindow {
  /// `pads` holds the amounts before each axis, and then those after if they differ.
  StoredWindow(const Extents& taps, const Extents& strides, const std::vector<int64_t>& pads, fb::Padding mode);
  explicit StoredWindow(const fb::Window2D& options);

  Window over(const Value* images) const;

  Window window;
  bool pads_to_same;
};

/// The elementwise functions, by their numbers in the file.
using UnaryLowering = Value* (*)(Builder&, Value*);
using BinaryLowering = Value* (*)(Builder&, Value*, Value*);
UnaryLowering unary_function(int code, fb::Source source);
BinaryLowering binary_function(int code, fb::Source source);

/// How a scatter combines an update with what is there. Nothing, for a negative code, if it replaces it.
std::optional<BinaryKind> combination(int code);

/// The convolution of a Convolution2D operator on float32 operands, with its activation.
Lowering read_convolution(Operation& n);

/// A While operator that holds commands on regions in place of subgraphs.
Lowering read_commands(Operation& n);

}  // namespace redpoll::mnn
