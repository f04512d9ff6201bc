// Products whose right operand is no constant matrix, and so is packed on each run.

#include "backends/cpu/creators.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/gemm/gemm.hpp"

namespace redpoll::cpu {
namespace {

// An operand as the product sees it, with the result's rank.
struct View {
  View(const Extents& stored, const Permutation& order, int rank)
      : shape(Extents::filled(rank - stored.size(), 1)), strides(Extents::filled(rank - stored.size(), 0)) {
    const Extents dense = dense_strides(stored);
    for (const int axis : order) {
      shape.push_back(stored[axis]);
      strides.push_back(stored[axis] == 1 ? 0 : dense[axis]);
    }
  }

  Matrix matrix(const float* data) const {
    const int last = shape.size() - 1;
    return {data, shape[last - 1], shape[last], strides[last - 1], strides[last]};
  }

  Extents shape;
  Extents strides;
};

class MatMulKernel final : public Kernel {
 public:
  MatMulKernel(const Node& node, Context context)
      : op_(std::static_pointer_cast<const FusedMatMul>(node.op)), context_(std::move(context)) {}

  Task prepare(const Call& call) const override {
    const int rank = call.output().rank();
    const View left(call.input(0).shape, op_->left, rank);
    const View right(call.input(1).shape, op_->right, rank);
    const View result(call.output().shape, inverse(op_->result), rank);
    // With one right operand for all, the batch is just more rows.
    const int batch_axes = op_->right.size() == 2 ? 0 : rank - 2;
    const Extents batch = result.shape.sub(0, batch_axes);

    const Gemm::Geometry geometry{.row_shape = result.shape.sub(batch_axes, rank - 1),
                                  .row_strides = left.strides.sub(batch_axes, rank - 1),
                                  .tap_k = left.shape.back(),
                                  .n = result.shape.back(),
                                  .c_stride = batch_axes == 0 ? result.shape.back() : result.strides[rank - 2]};
    // Threads take whole products while there are enough to go round.
    const bool shares_batch = batch.product() >= 2 * int64_t{context_.threads.count()};
    const Threads outer = shares_batch ? context_.threads : Threads(1);
    Gemm gemm(context_.ukernels, geometry, shares_batch ? Threads(1) : context_.threads);
    const int64_t floats = scratch_floats(packed_words(context_.ukernels, geometry.tap_k, geometry.n));

    const auto execute = [=, this, &call, gemm = std::move(gemm)](std::byte* scratch) {
      outer.for_ranges(
          batch.product(), static_cast<int64_t>(gemm.cycles()), [&](int64_t first, int64_t last, int thread) {
            float* buffer = as_floats(scratch) + thread * floats;
            const float* packed_from = nullptr;
            Extents index = unravel(first, batch);
            for (int64_t i = first; i < last; ++i, advance(index, batch)) {
              const float* source = call.input(1).as<float>() + dot(index, right.strides);
              if (std::exchange(packed_from, source) != source) context_.ukernels.pack(right.matrix(source), buffer);
              const int64_t offset = dot(index, result.strides);
              gemm.run({call.input(0).as<float>() + dot(index, left.strides), buffer,
                        call.output().as<float>() + offset, FloatEpilogue::bind(op_->epilogue, call, offset)});
            }
          });
    };
    return {execute, checked_mul(floats, outer.count() * kFloatBytes), "product",
            operations_of(call.output(), geometry.tap_k)};
  }

 private:
  std::shared_ptr<const FusedMatMul> op_;
  Context context_;
};

}  // namespace

std::unique_ptr<Kernel> create_matmul(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return std::make_unique<MatMulKernel>(node, context);
}

}  // namespace redpoll::cpu
