// Operators that only move elements. Each describes itself as a few strided copies, for any element type.
#pragma once

#include <optional>
#include <vector>

#include "base/strided.hpp"
#include "ops/builder/builder.hpp"

namespace redpoll {

/// One block of the output, and where it comes from.
struct Move {
  const TensorRef* source;  ///< An input, or the output itself as earlier moves left it.
  Extents shape;
  Layout from;
  Layout to;
};

struct Movement : Operator {
  /// Depends on shapes alone, so a backend can ask when it prepares.
  virtual std::vector<Move> plan(const Call& call) const = 0;

  bool moves(size_t /*input*/) const final { return true; }
  void evaluate(const Call& call) const final;
};

/// Axis i of the result is axis permutation[i] of the operand.
using Permutation = std::vector<int>;

Permutation identity_permutation(int rank);
Permutation inverse(const Permutation& permutation);

/// Whether transposing a tensor of `shape` moves only axes of extent 1, and so no bytes.
bool keeps_order(const Permutation& permutation, const Shape& shape);

template <class Sequence>
Sequence permuted(const Sequence& items, const Permutation& permutation) {
  Sequence result;
  for (const int axis : permutation) result.push_back(items[axis]);
  return result;
}

struct Transpose final : Movement {
  explicit Transpose(Permutation order) : permutation(std::move(order)) {}
  std::string_view name() const override { return "Transpose"; }
  std::vector<Move> plan(const Call& call) const override;

  Permutation permutation;
};

/// Index i along an axis of the result is index begin + i * step of the operand.
struct Slice final : Movement {
  Slice(Shape first, Shape stride) : begin(std::move(first)), step(std::move(stride)) {}
  std::string_view name() const override { return "Slice"; }
  bool is_foldable() const override { return is_constant(begin) && is_constant(step); }
  std::vector<Move> plan(const Call& call) const override;

  Shape begin;
  Shape step;
};

struct Broadcast final : Movement {
  std::string_view name() const override { return "Broadcast"; }
  std::vector<Move> plan(const Call& call) const override;
};

struct Concat final : Movement {
  explicit Concat(int along) : axis(along) {}
  std::string_view name() const override { return "Concat"; }
  std::vector<Move> plan(const Call& call) const override;

  int axis;
};

enum class PadMode { kConstant, kEdge, kReflect, kWrap };

/// Inputs: the tensor, and the scalar that kConstant pads with.
struct Pad final : Movement {
  Pad(PadMode how, Shape leading) : mode(how), before(std::move(leading)) {}
  std::string_view name() const override { return "Pad"; }
  bool is_foldable() const override { return is_constant(before); }
  std::vector<Move> plan(const Call& call) const override;

  PadMode mode;
  Shape before;  ///< Never negative.
};

/// If the node's output is one run of its first input's elements, the index at which that starts.
std::optional<Dim> view_offset(const Node& node);

Value* transpose(Builder& b, Value* x, const Permutation& permutation);

/// Takes one axis out and puts it back so that it is axis `to`.
Value* move_axis(Builder& b, Value* x, int64_t from, int64_t to);
inline Value* to_channels_last(Builder& b, Value* x) { return move_axis(b, x, 1, -1); }
inline Value* to_channels_first(Builder& b, Value* x) { return move_axis(b, x, -1, 1); }

/// A block of `x`, which must lie inside it. A size of -1 means the rest of the axis.
Value* slice(Builder& b, Value* x, const Shape& begin, const Shape& size);
Value* slice_axis(Builder& b, Value* x, int64_t axis, const Dim& begin, const Dim& size);

/// start:end:step along one axis. Negative bounds count from the end, and bounds outside the axis are clamped.
struct SliceRange {
  int64_t axis;
  Dim start;
  Dim end;
  Dim step = 1;
};
Value* strided_slice(Builder& b, Value* x, const std::vector<SliceRange>& ranges);

/// Consecutive pieces, whose sizes must add up to the axis.
Values split(Builder& b, Value* x, int64_t axis, const Shape& sizes);
Values split_evenly(Builder& b, Value* x, int64_t axis, int64_t pieces);

/// Broadcasts both ways: a 1 in `shape` keeps x's extent, and either rank may be the larger.
Value* broadcast_to(Builder& b, Value* x, const Shape& shape);
Value* filled(Builder& b, DType dtype, const Shape& shape, double value);
Value* tile(Builder& b, Value* x, const Shape& repeats);

Value* concat(Builder& b, const Values& parts, int64_t axis);
Value* stack(Builder& b, const Values& parts, int64_t axis);

/// Negative amounts crop. A null `value` is zero.
Value* pad(Builder& b, Value* x, const Shape& before, const Shape& after, PadMode mode = PadMode::kConstant,
           Value* value = nullptr);

}  // namespace redpoll
