// Each run of rows that make the same choice is one product with that expert's part of a matrix.
#include "backends/cpu/creators.hpp"
#include "backends/cpu/gemm/packed_matrix.hpp"
#include "ops/core/gather.hpp"

namespace redpoll::cpu {
namespace {

class PackedExpertsKernel final : public Kernel {
 public:
  PackedExpertsKernel(const Node& node, Context context, PackedWeights& shared)
      : context_(std::move(context)), matrix_(node.as<PackedExperts>()->weights, node.inputs, context_, shared) {}

  bool reads(size_t input) const override { return !matrix_.holds(input); }

  Task prepare(const Call& call) const override {
    const int64_t rows = call.output().shape[0];
    const double operations = operations_of(call.output(), matrix_.layout().k);
    return {[this, &call](std::byte* scratch) { multiply(call, find_runs(call, scratch)); },
            rows * int64_t{sizeof(Run)},
            matrix_.format().name,
            takes_int8(call) ? 0 : operations,
            takes_int8(call) ? operations : 0,
            std::min(rows * call.output().shape[1], matrix_.n()) * matrix_.column_bytes()};
  }

 private:
  static constexpr int64_t kMaxRunRows = 128;

  struct Run {
    int64_t expert;
    int64_t first_row;
    int64_t rows;
  };

  static bool takes_int8(const Call& call) { return call.input(0).dtype == DType::kUInt8; }

  std::span<const Run> find_runs(const Call& call, std::byte* scratch) const {
    auto* const runs = reinterpret_cast<Run*>(scratch);
    size_t count = 0;
    for (int64_t row = 0; row < call.output().shape[0]; ++row) {
      const int64_t expert = read_index(*call.inputs.back(), row, matrix_.n() / call.output().shape[1]);
      if (count == 0 || runs[count - 1].expert != expert || runs[count - 1].rows == kMaxRunRows)
        runs[count++] = {expert, row, 0};
      ++runs[count - 1].rows;
    }
    return {runs, count};
  }

  void multiply(const Call& call, std::span<const Run> runs) const {
    const Microkernels& ukernels = context_.ukernels;
    const WeightFormat::Multiply microkernel = takes_int8(call) ? matrix_.gemm_s8() : matrix_.format().gemv;
    const int64_t n = call.output().shape[1];
    const int64_t panels = div_up(n, ukernels.nr);
    const int64_t row_words = call.input(0).shape[1] * call.input(0).element_size() / kWordBytes;
    std::array<int64_t, kMaxRunRows> offsets;
    for (int64_t i = 0; i < kMaxRunRows; ++i) offsets[i] = i * row_words;

    // With few rows, the time goes to reading the weights.
    const int64_t cycles = (call.output().shape[0] / std::ssize(runs) + 4) * row_words * ukernels.nr / ukernels.lanes;
    context_.threads.for_ranges(std::ssize(runs) * panels, cycles, [&](int64_t first, int64_t last, int) {
      for (int64_t task = first; task < last; ++task) {
        const Run& run = runs[task / panels];
        const int64_t column = task % panels * ukernels.nr;
        const Panel panel{.a = call.input(0).as<Word>() + run.first_row * row_words,
                          .row_offsets = offsets.data(),
                          .m = run.rows,
                          .weights = matrix_.panel(run.expert, column),
                          .n = std::min(ukernels.nr, n - column)};
        microkernel(panel, matrix_.layout(), {call.output().as<float>() + run.first_row * n + column, n});
      }
    });
  }

  Context context_;
  PackedMatrix matrix_;
};

}  // namespace

std::unique_ptr<Kernel> create_packed_experts(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<PackedExpertsKernel>(node, context, packed);
}

}  // namespace redpoll::cpu
