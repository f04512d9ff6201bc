#include "ops/core/range.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

template <class T, class Sum>
Task prepare_range(const Range& /*op*/, const Context& context, const Call& call) {
  return {[&context, &call](std::byte*) {
    context.threads.for_ranges(call.output().count(), 2, [&](int64_t first, int64_t last, int) {
      const Sum start = *call.input(0).as<T>();
      const Sum step = *call.input(1).as<T>();
      T* const y = call.output().as<T>();
      if constexpr (std::is_same_v<T, uint64_t>) {
        return context.ukernels.count_from(static_cast<int64_t>(start + first * step), static_cast<int64_t>(step),
                                           last - first, reinterpret_cast<int64_t*>(y) + first);
      }
#pragma GCC unroll 4
      for (int64_t i = first; i < last; ++i) y[i] = static_cast<T>(start + static_cast<Sum>(i) * step);
    });
  }};
}

}  // namespace

std::unique_ptr<Kernel> create_range(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  // clang-format off
  switch (node.output()->dtype()) {
    case DType::kFloat32: return simple_kernel(node, context, prepare_range<float, double>);
    case DType::kFloat64: return simple_kernel(node, context, prepare_range<double, double>);
    case DType::kInt32:   return simple_kernel(node, context, prepare_range<std::uint32_t, std::uint32_t>);
    case DType::kInt64:   return simple_kernel(node, context, prepare_range<uint64_t, uint64_t>);
    default:              return nullptr;
  }
  // clang-format on
}

}  // namespace redpoll::cpu
