// Reductions of one run of neighbouring axes, and running totals.
#include "ops/core/reduce.hpp"
#include "backends/cpu/creators.hpp"
#include "ops/core/scalar_math.hpp"

namespace redpoll::cpu {
namespace {

// What a task keeps in the first-level cache, in elements.
constexpr int64_t kHeld = 1024;
// Fewer adjacent elements than this are mostly overhead, and are regrouped.
constexpr int64_t kMinRun = 16;
// The elements of a task, where there are too few results to share out. It does not depend on the threads, so neither
// does the rounding.
constexpr int64_t kPiece = 1 << 15;

// Combines the elements of any type that has the function, on one thread.
class Combiner {
 public:
  Combiner(const Microkernels& ukernels, ReduceKind kind, DType dtype)
      : ukernels_(ukernels),
        kind_(kind),
        step_(ukernels.find_binary(step_of(kind), dtype)),
        is_float32_(dtype == DType::kFloat32),
        size_(static_cast<int64_t>(size_of(dtype))) {}

  // From [length] rows of `count`, which are `stride` apart.
  void columns(const std::byte* x, int64_t length, int64_t stride, std::byte* y, int64_t count) const {
    if (is_float32_) return ukernels_.reduce_columns(kind_, floats(x), length, stride, as_floats(y), count);
    std::memcpy(y, x, count * size_);
    WorkBatch work;
    for (int64_t row = 1; row < length; ++row) {
      fold(y, x + row * stride * size_, count);
      work.count(count + 16);
    }
  }

  // From [outer, length, inner], where `inner` is less than kMinRun.
  void narrow(const std::byte* x, int64_t outer, int64_t length, int64_t inner, std::byte* y) const {
    alignas(kAlignment) std::array<std::byte, kHeld * sizeof(double)> held;
    if (inner == 1 && length < kMinRun) {
      for (int64_t row = 0, rows = 0; row < outer; row += rows) {
        rows = std::min(outer - row, kHeld / length);
        copy_tile({size_, {length, 1, rows}, {rows, length, 1}}, x + row * length * size_, held.data(),
                  ukernels_.fast_copy);
        columns(held.data(), length, rows, y + row * size_, rows);
      }
      return;
    }
    if (inner == 1 && is_float32_) return ukernels_.reduce_rows(kind_, floats(x), length, as_floats(y), outer);
    // Some rows are taken as one, and what is left is folded in halves.
    const int64_t group = std::min(length, kHeld / 4 / inner);
    for (int64_t i = 0; i < outer; ++i, x += length * inner * size_) {
      columns(x, length / group, group * inner, held.data(), group * inner);
      fold(held.data(), x + (length - length % group) * inner * size_, length % group * inner);
      for (int64_t rows = group; rows > 1; rows -= rows / 2)
        fold(held.data(), held.data() + (rows - rows / 2) * inner * size_, rows / 2 * inner);
      std::memcpy(y + i * inner * size_, held.data(), inner * size_);
    }
  }

 private:
  static const float* floats(const std::byte* x) { return reinterpret_cast<const float*>(x); }

  void fold(std::byte* totals, const std::byte* x, int64_t count) const {
    step_(std::array<const void*, 2>{totals, x}.data(), totals, count);
  }

  const Microkernels& ukernels_;
  ReduceKind kind_;
  Map step_;
  bool is_float32_;
  int64_t size_;
};

class ReduceTask {
 public:
  ReduceTask(const Reduce& op, const Context& context, const Call& call)
      : op_(op), context_(context), call_(call), combiner_(context.ukernels, op.kind, call.output().dtype) {
    const Extents& shape = call.input(0).shape;
    int begin = 0;
    int end = shape.size();
    while (!op.axes[begin]) ++begin;
    while (!op.axes[end - 1]) --end;
    outer_ = shape.product(0, begin);
    length_ = shape.product(begin, end);
    inner_ = shape.product(end, shape.size());
    piece_rows_ = inner_ <= kHeld ? std::min(length_, kPiece / inner_) : length_;
    pieces_ = length_ > 0 ? div_up(length_, piece_rows_) : 0;
  }

  int64_t scratch_bytes() const { return pieces_ > 1 ? pieces_ * call_.output().bytes() : 0; }

  void operator()(std::byte* scratch) const {
    if (pieces_ == 0) return op_.evaluate(call_);
    const TensorRef& out = call_.output();
    const int64_t row_bytes = inner_ * out.element_size();
    if (pieces_ == 1) {
      reduce_whole(call_.input(0).as<std::byte>(), length_);
    } else {
      context_.threads.for_ranges(outer_ * pieces_, kPiece / 4, [&](int64_t first, int64_t last, int) {
        for (int64_t task = first; task < last; ++task) {
          const int64_t row = task % pieces_ * piece_rows_;
          const std::byte* const x = call_.input(0).as<std::byte>() + (task / pieces_ * length_ + row) * row_bytes;
          const int64_t rows = std::min(piece_rows_, length_ - row);
          std::byte* const y = scratch + task * row_bytes;
          inner_ < kMinRun ? combiner_.narrow(x, 1, rows, inner_, y) : combiner_.columns(x, rows, inner_, y, inner_);
        }
      });
      reduce_whole(scratch, pieces_);
    }
    if (op_.kind != ReduceKind::kMean) return;
    const auto divisor = static_cast<float>(length_);
    in_pieces(out.count(), 1, [&](int64_t first, int64_t count) {
      float* const sums = out.as<float>() + first;
      context_.ukernels.binary(BinaryKind::kDiv, {sums, false}, {&divisor, true}, sums, count);
    });
  }

 private:
  void reduce_whole(const std::byte* x, int64_t length) const {
    const TensorRef& out = call_.output();
    const int64_t size = out.element_size();
    if (inner_ < kMinRun) {
      return context_.threads.for_ranges(outer_, length * inner_ / 4 + 8, [&](int64_t first, int64_t last, int) {
        combiner_.narrow(x + first * length * inner_ * size, last - first, length, inner_, out.address(first * inner_));
      });
    }
    const int64_t runs = div_up(inner_, kHeld);
    context_.threads.for_ranges(outer_ * runs, length * inner_ / runs / 4, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t column = task % runs * kHeld;
        combiner_.columns(x + (task / runs * length * inner_ + column) * size, length, inner_,
                          out.address(task / runs * inner_ + column), std::min(kHeld, inner_ - column));
      }
    });
  }

  const Reduce& op_;
  const Context& context_;
  const Call& call_;
  Combiner combiner_;
  int64_t outer_;
  int64_t length_;
  int64_t inner_;
  int64_t piece_rows_;
  int64_t pieces_;
};

Task prepare_reduce(const Reduce& op, const Context& context, const Call& call) {
  const ReduceTask task(op, context, call);
  return {task, task.scratch_bytes()};
}

// Calls `body(start, line, count)` for runs of lines that lie side by side, with the element at which the first starts,
// and its number.
void for_runs_of_lines(const Threads& threads, const AxisSplit& split,
                       FunctionRef<void(int64_t, int64_t, int64_t)> body) {
  const int64_t runs = div_up(split.inner, kHeld);
  threads.for_ranges(split.outer * runs, split.length * split.inner / runs, [&](int64_t first, int64_t last, int) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t column = task % runs * kHeld;
      body(task / runs * split.length * split.inner + column, task / runs * split.inner + column,
           std::min(kHeld, split.inner - column));
    }
  });
}

Task prepare_arg_reduce(const ArgReduce& op, const Context& context, const Call& call) {
  const AxisSplit split(call.input(0).shape, op.axis);
  const Extreme extreme{op.kind == ReduceKind::kMax, op.last_of_ties};
  return {[&op, &context, &call, split, extreme](std::byte*) {
    const auto* const x = call.input(0).as<const float>();
    auto* const y = call.output().as<int64_t>();
    if (split.length > INT32_MAX) return op.evaluate(call);
    if (split.inner == 1) {
      return context.threads.for_ranges(split.outer, split.length / 2 + 30, [&](int64_t first, int64_t last, int) {
        context.ukernels.find_in_rows(extreme, x + first * split.length, split.length, y + first, last - first);
      });
    }
    for_runs_of_lines(context.threads, split, [&](int64_t first, int64_t place, int64_t count) {
      context.ukernels.find_in_columns(extreme, x + first, split.length, split.inner, y + place, count);
    });
  }};
}

// Floats add up in double precision, and integers wrap.
template <class T, class Total>
void cumulate_line(ReduceKind kind, const T* x, T* y, int64_t length, int64_t stride) {
  Total total = kind == ReduceKind::kProd ? 1 : 0;
  in_pieces(length, 8, [=, &total](int64_t first, int64_t count) {
    Total own = total;
    for (int64_t i = first; i < first + count; ++i) {
      own = kind == ReduceKind::kProd ? own * x[i * stride] : own + x[i * stride];
      y[i * stride] = static_cast<T>(own);
    }
    total = own;
  });
}

// Many lines side by side go a row at a time, in their own precision.
template <class T, class Total>
Task prepare_cumulate(const Cumulate& op, const Context& context, const Call& call) {
  const AxisSplit split(call.input(0).shape, op.axis);
  const Map step = context.ukernels.find_binary(step_of(op.kind), call.output().dtype);
  return {[&op, &context, &call, split, step](std::byte*) {
    for_runs_of_lines(context.threads, split, [&](int64_t first, int64_t /*line*/, int64_t count) {
      const int64_t stride = op.reverse ? -split.inner : split.inner;
      const int64_t start = first + (op.reverse ? (split.length - 1) * split.inner : 0);
      const int64_t length = split.length - (op.exclusive ? 1 : 0);
      const T* const x = call.input(0).as<T>() + start;
      T* y = call.output().as<T>() + start;
      if (op.exclusive) std::fill_n(y, count, op.kind == ReduceKind::kProd ? 1 : 0);
      if (length == 0) return;
      if (op.exclusive) y += stride;
      if (split.inner < kMinRun) {
        for (int64_t i = 0; i < count; ++i) cumulate_line<T, Total>(op.kind, x + i, y + i, length, stride);
        return;
      }
      std::copy_n(x, count, y);
      WorkBatch work;
      for (int64_t i = 1; i < length; ++i) {
        step(std::array<const void*, 2>{y + (i - 1) * stride, x + i * stride}.data(), y + i * stride, count);
        work.count(count + 16);
      }
    });
  }};
}

}  // namespace

std::unique_ptr<Kernel> create_reduce(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const bool has_step =
      context.ukernels.find_binary(step_of(node.as<Reduce>()->kind), node.output()->dtype()) != nullptr;
  const bool is_covered = has_step && (is_float32(node.output()) || node.as<Reduce>()->kind != ReduceKind::kMean);
  return is_covered ? simple_kernel(node, context, prepare_reduce) : nullptr;
}

std::unique_ptr<Kernel> create_arg_reduce(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return is_float32(node.inputs[0]) ? simple_kernel(node, context, prepare_arg_reduce) : nullptr;
}

std::unique_ptr<Kernel> create_cumulate(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const ReduceKind kind = node.as<Cumulate>()->kind;
  if (kind != ReduceKind::kSum && kind != ReduceKind::kProd) return nullptr;
  // clang-format off
  switch (node.output()->dtype()) {
    case DType::kFloat32: return simple_kernel(node, context, prepare_cumulate<float, double>);
    case DType::kFloat64: return simple_kernel(node, context, prepare_cumulate<double, double>);
    case DType::kInt32:   return simple_kernel(node, context, prepare_cumulate<std::uint32_t, std::uint32_t>);
    case DType::kInt64:   return simple_kernel(node, context, prepare_cumulate<uint64_t, uint64_t>);
    default:              return nullptr;
  }
  // clang-format on
}

}  // namespace redpoll::cpu
