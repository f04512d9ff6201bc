// Each element of the result is written once: a task takes a run of one head's positions. Where the result is the past
// itself, only the new tokens are written.
#include "ops/core/cache.hpp"

#include "backends/cpu/attention/strided.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// Long enough for memcpy's best, and short enough that a few heads divide evenly among threads.
constexpr int64_t kCacheRunBytes = 16384;

// Copies `count` positions from `first` on, of the head at `index`.
void copy_positions(const StridedOperand& from, const Extents& index, int64_t first, int64_t count, std::byte* to) {
  const int64_t bytes = from.shape.back() * from.tensor->element_size();
  const int64_t together = from.row_stride() == from.shape.back() ? count : 1;
  const int64_t start = from.offset + dot(index, from.strides);
  for (int64_t i = 0; i < count; i += together)
    copy_bytes(to + i * bytes, from.tensor->address(start + (first + i) * from.row_stride()), together * bytes);
}

Task prepare_append(const Strided<AppendToCache>& node, const Context& context, const Call& call) {
  const auto operand = [&](size_t i) { return StridedOperand(call.input(i), node.views[i], 4, call.dims); };
  const bool keeps_rest = node.op.rest == AppendToCache::Rest::kPast;
  return {[&context, &call, keeps_rest, past = operand(AppendToCache::kPast),
           tokens = operand(AppendToCache::kTokens)](std::byte*) {
    const Extents& shape = call.output().shape;
    const int64_t capacity = shape[2];
    const bool is_in_place = past.tensor->data == call.output().data && past.rows() == capacity;
    const int64_t written = is_in_place ? tokens.rows() : capacity;
    const int64_t bytes = shape[3] * call.output().element_size();
    const int64_t run = div_up(kCacheRunBytes, bytes);
    const int64_t runs = div_up(written, run);
    const int64_t cycles = std::min(run, written) * bytes / 4;  // The result is memory that no cache holds.
    context.threads.for_ranges(shape.product(0, 2) * runs, cycles, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t head = task / runs;
        const Extents index{head / shape[1], head % shape[1]};
        const int64_t start = AppendToCache::start(call, index[0], tokens.rows());
        const int64_t skipped = is_in_place ? start : 0;
        int64_t position = skipped + task % runs * run;
        const int64_t end = std::min(position + run, skipped + written);
        // Goes on up to `limit`, from an operand whose first position lands at `origin`, or with zeros.
        const auto write = [&](int64_t limit, const StridedOperand* from, int64_t origin = 0) {
          const int64_t count = std::clamp(limit, position, end) - position;
          std::byte* to = call.output().as<std::byte>() + (head * capacity + position) * bytes;
          if (from != nullptr) copy_positions(*from, index, position - origin, count, to);
          if (from == nullptr) fill_bytes(to, 0, count * bytes);
          position += count;
        };
        write(std::min(start, past.rows()), &past);
        write(start, nullptr);
        write(start + tokens.rows(), &tokens, start);
        if (keeps_rest) write(past.rows(), &past);
        write(capacity, nullptr);
      }
    });
  }};
}

class AppendKernel final : public SimpleKernel<Strided<AppendToCache>> {
 public:
  using SimpleKernel::SimpleKernel;
  bool can_update_in_place() const override { return true; }
};

}  // namespace

std::unique_ptr<Kernel> create_append_to_cache(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return std::make_unique<AppendKernel>(node, context, prepare_append);
}

}  // namespace redpoll::cpu
