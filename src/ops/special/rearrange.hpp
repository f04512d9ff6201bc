// Ways of moving elements that come from TensorFlow, which TFLite and NNAPI share.
#pragma once

#include "ops/builder/builder.hpp"

namespace redpoll {

/// The amounts at the two ends of each of several axes.
struct Margins {
  Shape before;
  Shape after;
};

/// From a tensor of [axes, 2]. The amounts must not be negative.
Margins read_margins(Builder& b, Value* pairs);

/// Pads with a mirror image, which shows the outermost element again if `repeats_edge`.
Value* mirror_pad(Builder& b, Value* x, const Margins& margins, bool repeats_edge);

/// Pads the axes after the first with `fill`, and makes each offset within `block` a batch of its own.
Value* space_to_batch(Builder& b, Value* x, const Shape& block, const Margins& pads, Value* fill);

/// The reverse.
Value* batch_to_space(Builder& b, Value* x, const Shape& block, const Margins& crops);

/// Python's subscripts as lists. Bit i of each mask changes the meaning of entry i.
struct Subscripts {
  Shape begin;
  Shape end;
  Shape step;
  int64_t open_begin = 0;
  int64_t open_end = 0;
  int64_t index = 0;  ///< The entry is `begin` alone, and drops its axis.
  int64_t ellipsis = 0;
  int64_t new_axis = 0;
  bool end_is_offset = false;  ///< Each `end` is a distance from where its range starts.
};

Value* subscript(Builder& b, Value* x, const Subscripts& subscripts);

/// Drops every axis of extent 1, and so demands the extents.
Value* squeeze_all(Builder& b, Value* x);

/// Passes indices on, for the formats in which a negative one is an error.
Value* forbid_negative(Builder& b, Value* indices);

/// For each of `wanted`, the row of `rows` that has this entry of `keys`, or zeros; and a uint8 1 if there is one.
Values look_up_rows(Builder& b, Value* wanted, Value* keys, Value* rows);

/// The same bytes as another type. A narrower one adds a last axis for the parts, and a wider one takes it away.
Value* reinterpret(Builder& b, Value* x, DType to);

}  // namespace redpoll
