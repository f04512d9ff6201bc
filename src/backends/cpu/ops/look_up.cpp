#include "ops/core/look_up.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

Task prepare_look_up(const LookUp& op, const Context& context, const Call& call) {
  return {[&op, &context, &call](std::byte*) {
    constexpr int64_t kRun = 1024;
    const int64_t count = call.output().count();
    context.threads.for_ranges(div_up(count, kRun), kRun / 2, [&](int64_t first, int64_t last, int) {
      context.ukernels.look_up(op.table.data(), call.input(0).as<std::uint8_t>() + first * kRun,
                               call.output().as<std::uint8_t>() + first * kRun,
                               std::min(last * kRun, count) - first * kRun);
    });
  }};
}

}  // namespace

std::unique_ptr<Kernel> create_look_up(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_look_up);
}

}  // namespace redpoll::cpu
