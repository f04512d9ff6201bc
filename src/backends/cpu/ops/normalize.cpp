// Softmax, and the norms of rows.
#include "ops/core/normalize.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// Each row ends in a reduction across lanes, whatever its length.
constexpr int64_t kCyclesPerRow = 30;

// Up to this length, rows are turned into columns, so that vectors are full and nothing goes across lanes.
constexpr int64_t kShortRow = 12;
constexpr int64_t kColumnsPerTask = 256;

void softmax_short_rows(const Microkernels& ukernels, const float* x, int64_t length, float* y, int64_t rows) {
  std::array<float, kShortRow * kColumnsPerTask> turned;
  for (int64_t row = 0, count = 0; row < rows; row += count) {
    count = std::min(rows - row, kColumnsPerTask);
    ukernels.transpose(x + row * length, length, turned.data(), count, length, count);
    ukernels.softmax_columns(turned.data(), length, count, turned.data(), count);
    ukernels.transpose(turned.data(), count, y + row * length, length, count, length);
  }
}

Task prepare_softmax(const Softmax& op, const Context& context, const Call& call) {
  const AxisSplit split(call.input(0).shape, op.axis);
  return {[&op, &context, &call, split](std::byte*) {
    const Microkernels& ukernels = context.ukernels;
    const auto* const x = call.input(0).as<const float>();
    auto* const y = call.output().as<float>();
    const int64_t length = split.length;
    if (split.inner == 1) {
      return context.threads.for_ranges(split.outer, length + kCyclesPerRow, [&](int64_t first, int64_t last, int) {
        if (length <= kShortRow && !op.logarithmic && split.outer >= 2 * ukernels.lanes)
          return softmax_short_rows(ukernels, x + first * length, length, y + first * length, last - first);
        ukernels.softmax(x + first * length, length, op.logarithmic, y + first * length, last - first);
      });
    }
    const int64_t runs = div_up(split.inner, kColumnsPerTask);
    context.threads.for_ranges(split.outer * runs, length * split.inner / runs, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t column = task % runs * kColumnsPerTask;
        const int64_t start = task / runs * length * split.inner + column;
        ukernels.softmax_columns(x + start, length, split.inner, y + start,
                                 std::min(kColumnsPerTask, split.inner - column));
      }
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

}  // namespace

std::unique_ptr<Kernel> create_softmax(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return is_float32(node.output()) ? simple_kernel(node, context, prepare_softmax) : nullptr;
}

std::unique_ptr<Kernel> create_norm(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return is_float32(node.output()) ? simple_kernel(node, context, prepare_norm) : nullptr;
}

}  // namespace redpoll::cpu
