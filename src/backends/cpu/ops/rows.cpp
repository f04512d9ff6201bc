// Operators that work row by row: softmax, norms and reductions.
#include "backends/cpu/creators.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"

namespace redpoll::cpu {
namespace {

// Each row ends in a reduction across lanes, whatever its length.
constexpr int64_t kCyclesPerRow = 30;

// Columns that one task reduces: a few cache lines, so that even a few hundred channels are shared out.
constexpr int64_t kColumnsPerTask = 64;

Task prepare_softmax(const Softmax& op, const Context& context, const Call& call) {
  const AxisSplit split(call.input(0).shape, op.axis);
  return {[&op, &context, &call, split](std::byte*) {
    context.threads.for_ranges(split.outer, split.length + kCyclesPerRow, [&](int64_t first, int64_t last, int) {
      context.ukernels.softmax(call.input(0).as<float>() + first * split.length, split.length, op.logarithmic,
                               call.output().as<float>() + first * split.length, last - first);
    });
  }};
}

Task prepare_norm(const Norm& op, const Context& context, const Call& call) {
  const int64_t rows = call.output().shape.product(0, op.axis);
  const int64_t length = call.output().count() / rows;
  return {[&op, &context, &call, rows, length](std::byte*) {
    const auto optional = [&](size_t index) {
      return index < call.inputs.size() ? call.input(index).as<float>() : nullptr;
    };
    const NormRow row{length, op.epsilon, op.centered, optional(1), optional(2)};
    context.threads.for_ranges(rows, length + kCyclesPerRow, [&](int64_t first, int64_t last, int) {
      context.ukernels.norm(row, call.input(0).as<float>() + first * length, call.output().as<float>() + first * length,
                            last - first);
    });
  }};
}

Task prepare_reduce(const Reduce& op, const Context& context, const Call& call) {
  const Extents& shape = call.input(0).shape;
  int begin = 0;
  int end = shape.size();
  while (!op.axes[begin]) ++begin;
  while (!op.axes[end - 1]) --end;
  const int64_t outer = shape.product(0, begin);
  const int64_t length = shape.product(begin, end);
  const int64_t inner = shape.product(end, shape.size());

  if (inner == 1) {
    return {[&op, &context, &call, outer, length](std::byte*) {
      context.threads.for_ranges(outer, length / 4 + kCyclesPerRow, [&](int64_t first, int64_t last, int) {
        context.ukernels.reduce_rows(op.kind, call.input(0).as<float>() + first * length, length,
                                     call.output().as<float>() + first, last - first);
      });
    }};
  }
  return {[&op, &context, &call, outer, length, inner](std::byte*) {
    const int64_t pieces = div_up(inner, kColumnsPerTask);
    context.threads.for_ranges(outer * pieces, length * kColumnsPerTask / 4, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t column = task % pieces * kColumnsPerTask;
        context.ukernels.reduce_columns(op.kind, call.input(0).as<float>() + task / pieces * length * inner + column,
                                        length, inner, call.output().as<float>() + task / pieces * inner + column,
                                        std::min(kColumnsPerTask, inner - column));
      }
    });
  }};
}

}  // namespace

std::unique_ptr<Kernel> create_softmax(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return is_float32(node.output()) ? simple_kernel(node, context, prepare_softmax) : nullptr;
}

std::unique_ptr<Kernel> create_norm(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return is_float32(node.output()) ? simple_kernel(node, context, prepare_norm) : nullptr;
}

std::unique_ptr<Kernel> create_reduce(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return is_float32(node.output()) ? simple_kernel(node, context, prepare_reduce) : nullptr;
}

}  // namespace redpoll::cpu
