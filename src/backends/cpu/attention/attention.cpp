// A task packs one head's keys and values, and takes its queries a block at a time: the scores never leave the cache.
#include "backends/cpu/creators.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/gemm/gemm.hpp"

namespace redpoll::cpu {
namespace {

// A block's scores share the first-level cache with a panel where they can, but fewer rows would not pay for that.
constexpr int64_t kMinBlockQueries = 24;
constexpr int64_t kMaxBlockQueries = 48;
constexpr int64_t kBlockFloats = 4096;

// With the result's rank, and a stride of 0 wherever it is broadcast.
Layout layout_of(const StridedView& view, int rank, DimValues& dims) {
  Layout layout{Extents::filled(rank - static_cast<int>(view.shape.size()), 0), dims(view.offset)};
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    layout.strides.push_back(dims(view.shape[axis]) == 1 ? 0 : dims(view.strides[axis]));
  return layout;
}

class AttentionTask {
 public:
  AttentionTask(const FusedAttention& op, const Context& context, const Call& call)
      : op_(op),
        ukernels_(context.ukernels),
        threads_(context.threads),
        call_(call),
        rank_(call.output().rank()),
        shape_(permuted(call.output().shape, inverse(op.result))),
        result_strides_(permuted(dense_strides(call.output().shape), inverse(op.result))),
        layouts_{
            layout_of(op.operands[0], rank_, call.dims), layout_of(op.operands[1], rank_, call.dims),
            layout_of(op.operands[2], rank_, call.dims),
            Layout{call.inputs.size() > 3 ? broadcast_strides(call.input(3).shape, rank_) : Extents::filled(rank_, 0)}},
        depth_(call.dims(op.operands[0].shape.back())),
        length_(call.dims(op.operands[2].shape.end()[-2])),
        stride_(scratch_floats(length_)),
        block_rows_(std::min(queries(), std::clamp(kBlockFloats / std::max<int64_t>(stride_, 1) / 6 * 6,
                                                   kMinBlockQueries, kMaxBlockQueries))),
        scores_(ukernels_,
                {.row_shape = {block_rows_},
                 .row_strides = {row_stride(0)},
                 .tap_k = depth_,
                 .n = std::max<int64_t>(length_, 1),
                 .c_stride = stride_},
                Threads(1)),
        sums_(ukernels_,
              {.row_shape = {block_rows_},
               .row_strides = {stride_},
               .tap_k = length_,
               .n = shape_.back(),
               .c_stride = result_strides_[rank_ - 2]},
              Threads(1)) {}

  int64_t floats_per_thread() const {
    return key_floats() + value_floats() + scratch_floats(checked_mul(block_rows_, stride_));
  }
  double operations() const {
    return operations_of(call_.output(), length_) * static_cast<double>(depth_ + shape_.back()) /
           static_cast<double>(shape_.back());
  }

  void operator()(std::byte* scratch) const {
    if (length_ == 0) return static_cast<void>(std::fill_n(call_.output().as<float>(), call_.output().count(), 0.0F));
    const Extents heads = shape_.sub(0, rank_ - 2);
    const int64_t blocks = div_up(queries(), block_rows_);
    const auto cycles = static_cast<int64_t>(scores_.cycles() + sums_.cycles());
    threads_.for_ranges(heads.product() * blocks, cycles, [&](int64_t first, int64_t last, int thread) {
      float* const keys = as_floats(scratch) + thread * floats_per_thread();
      float* const values = keys + key_floats();
      for (int64_t task = first; task < last; ++task) {
        const Extents head = unravel(task / blocks, heads);
        if (task == first || task % blocks == 0) {
          ukernels_.pack({start(1, head), depth_, length_, row_stride(1), layouts_[1].strides.back()}, keys);
          ukernels_.pack({start(2, head), length_, shape_.back(), row_stride(2), layouts_[2].strides.back()}, values);
        }
        const int64_t row = task % blocks * block_rows_;
        attend(head, row, std::min(block_rows_, queries() - row), keys, values, values + value_floats());
      }
    });
  }

 private:
  int64_t queries() const { return shape_[rank_ - 2]; }
  int64_t row_stride(size_t input) const { return layouts_[input].strides[rank_ - 2]; }
  int64_t key_floats() const { return scratch_floats(packed_floats(ukernels_, depth_, length_)); }
  int64_t value_floats() const { return scratch_floats(packed_floats(ukernels_, length_, shape_.back())); }
  const float* start(size_t input, const Extents& head) const {
    return call_.input(input).as<float>() + layouts_[input].offset + dot(head, layouts_[input].strides);
  }

  void attend(const Extents& head, int64_t row, int64_t rows, const float* keys, const float* values,
              float* scores) const {
    scores_.run({start(0, head) + row * row_stride(0), keys, scores}, 0, rows);
    std::array<float, kMaxBlockQueries> totals;
    const float* mask = call_.inputs.size() > 3 ? start(3, head) + row * row_stride(3) : nullptr;
    ukernels_.weigh_scores(
        {scores, rows, length_, stride_, op_.scale, mask, row_stride(3), layouts_[3].strides.back() == 0},
        totals.data());
    float* result = call_.output().as<float>() + dot(head, result_strides_) + row * result_strides_[rank_ - 2];
    sums_.run({scores, values, result}, 0, rows);
    // The results are fewer than the weights, so it is they that are divided by the total.
    for (int64_t i = 0; i < rows; ++i, result += result_strides_[rank_ - 2]) {
      const float share = 1 / totals[i];
      ukernels_.binary(BinaryKind::kMul, {result, false}, {&share, true}, result, shape_.back());
      if (op_.clears_nan && std::isnan(share)) std::fill_n(result, shape_.back(), 0.0F);
    }
  }

  const FusedAttention& op_;
  const Microkernels& ukernels_;
  Threads threads_;
  const Call& call_;
  int rank_;
  Extents shape_;  // Of the result, before its transpose.
  Extents result_strides_;
  std::array<Layout, 4> layouts_;
  int64_t depth_;
  int64_t length_;
  int64_t stride_;  // Of the scores.
  int64_t block_rows_;
  Gemm scores_;
  Gemm sums_;
};

Task prepare_attention(const FusedAttention& op, const Context& context, const Call& call) {
  const AttentionTask task(op, context, call);
  return {task, checked_mul(task.floats_per_thread(), context.threads.count() * kFloatBytes), "blocked",
          task.operations()};
}

}  // namespace

std::unique_ptr<Kernel> create_attention(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_attention);
}

}  // namespace redpoll::cpu
