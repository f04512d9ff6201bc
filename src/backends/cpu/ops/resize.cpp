// One line's taps serve every line. With a constant scale they are worked out once, and otherwise on each run.
#include "ops/core/resize.hpp"
#include "backends/cpu/creators.hpp"
#include "backends/cpu/ops/picks.hpp"

namespace redpoll::cpu {
namespace {

// Lines whose elements are adjacent are turned into columns, so many at a time.
constexpr int64_t kTurnedLines = 32;

// Whether each result is an element of the operand, which can then be of any type.
bool only_picks(const Interpolation& how) {
  return how.filter == Interpolation::Filter::kNearest && how.coordinates != Interpolation::Coordinates::kCrop;
}

class ResizeTask {
 public:
  ResizeTask(const Resize& op, const Context& context, const Call& call, bool has_constant_scale)
      : op_(op),
        context_(context),
        call_(call),
        from_(call.input(0).shape, op.axis),
        to_(call.output().shape, op.axis),
        picks_(only_picks(op.how)),
        is_turned_(!picks_ && to_.inner < context.ukernels.lanes && to_.outer > 1),
        has_constant_scale_(has_constant_scale),
        table_(std::make_shared<Table>(context.memory)) {}

  int64_t scratch_bytes() const { return checked_mul(floats_per_thread(), context_.threads.count() * kFloatBytes); }

  void operator()(std::byte* scratch) const {
    if (!has_constant_scale_ || !table_->is_made) make_table();
    if (is_turned_) {
      const int64_t cycles = kTurnedLines * (from_.length + to_.length) * to_.inner;
      return context_.threads.for_ranges(
          div_up(to_.outer, kTurnedLines), cycles, [&](int64_t first, int64_t last, int thread) {
            for (int64_t i = first; i < last; ++i)
              blend_turned(i * kTurnedLines, as_floats(scratch) + thread * floats_per_thread());
          });
    }
    context_.threads.for_ranges(
        to_.outer * to_.length, to_.inner / 4 + 2, [&](int64_t first, int64_t last, int thread) {
          for (int64_t count = 0; first < last; first += count) {
            const int64_t position = first % to_.length;
            count = std::min(last - first, to_.length - position);
            const int64_t start = first / to_.length * from_.length * from_.inner;
            std::byte* const target = call_.output().address(first * to_.inner);
            if (picks_) {
              gather_blocks(call_.input(0).address(start), std::span(table_->offsets).subspan(position, count),
                            call_.output().element_size(), to_.inner, target);
            } else {
              context_.ukernels.blend(read(start, 1, as_floats(scratch) + thread * floats_per_thread()),
                                      std::span(table_->blends).subspan(position, count), to_.inner, as_floats(target));
            }
          }
        });
  }

 private:
  struct Table {
    explicit Table(const MemoryBudget& memory) : room(memory, 0) {}

    Reservation room;
    int64_t reserved = 0;
    bool is_made = false;
    std::vector<int64_t> offsets;  // Of the element that each result picks, or else where its taps end.
    std::vector<BlendTap> taps;
    std::vector<Blend> blends;
  };

  bool widens() const { return !picks_ && call_.input(0).dtype != DType::kFloat32; }

  int64_t floats_per_thread() const {
    const int64_t line = from_.length * from_.inner;
    if (is_turned_) return scratch_floats(checked_mul(kTurnedLines, 2 * line + to_.length * to_.inner));
    return widens() ? scratch_floats(line) : 0;
  }

  void make_table() const {
    Table& table = *table_;
    const auto reserve = [&](int64_t bytes) {
      if (bytes <= table.reserved) return;
      table.room.grow(2 * bytes - table.reserved);
      table.reserved = 2 * bytes;
    };
    // Growing a long list would be one step that cannot be stopped. Most results have no more taps than the middle one.
    int64_t usual_taps = 1;
    op_.for_each_tap(call_, to_.length / 2, [&](int64_t, double) { ++usual_taps; });
    reserve(checked_mul(to_.length, (usual_taps + 2) * int64_t{sizeof(BlendTap)}));
    table.offsets.clear();
    table.offsets.reserve(to_.length);
    table.taps.clear();
    table.taps.reserve(to_.length * usual_taps);
    const int64_t step = to_.inner * (is_turned_ ? kTurnedLines : 1);
    for (int64_t position = 0; position < to_.length; ++position) {
      count_work(64);
      reserve(2 * (position + std::ssize(table.taps)) * int64_t{sizeof(Blend)});
      op_.for_each_tap(call_, position, [&](int64_t index, double weight) {
        table.taps.push_back({index * step, static_cast<float>(weight)});
      });
      table.offsets.push_back(picks_ ? (table.taps.empty() ? 0 : table.taps.back().offset) : std::ssize(table.taps));
    }
    table.blends.clear();
    table.blends.reserve(picks_ ? 0 : to_.length);
    for (int64_t position = 0, first = 0; !picks_ && position < to_.length; first = table.offsets[position++]) {
      const auto taps = std::span(table.taps).subspan(first, table.offsets[position] - first);
      count_work(16);
      table.blends.push_back({taps, taps.empty() ? op_.how.outside : -0.0F});
    }
    table.is_made = true;
  }

  // Whole lines as floats, in `buffer` if they must be converted.
  const float* read(int64_t start, int64_t lines, float* buffer) const {
    const TensorRef& in = call_.input(0);
    if (!widens()) return in.as<float>() + start;
    in_pieces(lines * from_.length * from_.inner, 1, [&](int64_t first, int64_t count) {
      context_.ukernels.to_floats(in.dtype, in.address(start + first), buffer + first, count);
    });
    return buffer;
  }

  void blend_turned(int64_t first, float* scratch) const {
    const int64_t lines = std::min(kTurnedLines, to_.outer - first);
    const int64_t given = from_.length * from_.inner;
    const int64_t made = to_.length * to_.inner;
    float* const columns = scratch + kTurnedLines * given;
    float* const results = columns + kTurnedLines * given;
    if (lines < kTurnedLines) fill_bytes(columns, 0, kTurnedLines * given * kFloatBytes);
    context_.ukernels.transpose(read(first * given, lines, scratch), given, columns, kTurnedLines, given, lines);
    context_.ukernels.blend(columns, table_->blends, to_.inner * kTurnedLines, results);
    context_.ukernels.transpose(results, kTurnedLines, call_.output().as<float>() + first * made, made, lines, made);
  }

  const Resize& op_;
  const Context& context_;
  const Call& call_;
  AxisSplit from_;
  AxisSplit to_;
  bool picks_;
  bool is_turned_;
  bool has_constant_scale_;
  std::shared_ptr<Table> table_;  // A task serves one run at a time.
};

template <bool kHasConstantScale>
Task prepare_resize(const Resize& op, const Context& context, const Call& call) {
  const ResizeTask task(op, context, call, kHasConstantScale);
  return {task, task.scratch_bytes()};
}

}  // namespace

std::unique_ptr<Kernel> create_resize(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  if (!only_picks(node.as<Resize>()->how) && !is_float32(node.output())) return nullptr;
  return simple_kernel(node, context, node.inputs[1]->constant ? prepare_resize<true> : prepare_resize<false>);
}

}  // namespace redpoll::cpu
