// Products of float64, int32 or int64.
#include <utility>
#include "backends/cpu/creators.hpp"
#include "ops/core/matmul.hpp"

namespace redpoll::cpu {
namespace {

Task prepare_wide_matmul(const MatMul& /*op*/, const Context& context, const Call& call) {
  constexpr int64_t kRows = 64;
  const TensorRef& out = call.output();
  const int rank = out.rank();
  const int64_t k = call.input(0).shape.back();
  const int64_t m = out.shape[rank - 2];
  const int64_t n = out.shape.back();
  Extents grid = out.shape.sub(0, rank - 1);
  grid.back() = div_up(m, kRows);
  const Extents left = broadcast_strides(call.input(0).shape, rank);
  const Extents right = broadcast_strides(call.input(1).shape, rank);
  const auto execute = [=, &context, &call, &out](std::byte*) {
    context.threads.for_ranges(
        grid.product(), std::min(m, kRows) * k * n / 2 + 100, [&](int64_t first, int64_t last, int) {
          for (int64_t task = first; task < last; ++task) {
            Extents index = unravel(task, grid);
            const int64_t row = std::exchange(index.back(), 0) * kRows;
            context.ukernels.gemm_wide(out.dtype, call.input(0).address(dot(index, left) + row * k),
                                       std::min(kRows, m - row), {call.input(1).address(dot(index, right)), k, n, n, 1},
                                       out.address((task / grid.back() * m + row) * n));
          }
        });
  };
  return {execute, 0, "product"};
}

}  // namespace

std::unique_ptr<Kernel> create_wide_matmul(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const DType dtype = node.output()->dtype();
  const bool is_wide = dtype == DType::kFloat64 || dtype == DType::kInt32 || dtype == DType::kInt64;
  return is_wide && node.inputs.size() == 2 ? simple_kernel(node, context, prepare_wide_matmul) : nullptr;
}

}  // namespace redpoll::cpu
