// A chain runs one instruction at a time over a block that stays in the first-level cache.
#include "backends/cpu/creators.hpp"
#include "backends/cpu/fused_ops.hpp"

namespace redpoll::cpu {
namespace {

// Long enough to hide a call per instruction, short enough that the few live blocks share 32 KiB.
constexpr int64_t kBlock = 1024;

class ChainTask {
 public:
  ChainTask(const Chain& chain, const Context& context, const Call& call)
      : chain_(chain), context_(context), call_(call), nest_(nest_of(call)) {
    const int last = nest_.rank() - 1;
    rows_ = nest_.shape[last - 1];
    columns_ = nest_.shape[last];
    // Short rows are taken several at a time, with broadcast operands written out to match.
    block_columns_ = std::min(columns_, kBlock);
    block_rows_ = columns_ < kBlock / 8 ? std::min(rows_, kBlock / columns_) : 1;
    grid_ = nest_.shape;
    grid_[last - 1] = div_up(rows_, block_rows_);
    grid_[last] = div_up(columns_, block_columns_);
    output_strides_ = dense_strides(nest_.shape);
    buffer_floats_ = scratch_floats(block_rows_ * block_columns_);
  }

  int64_t floats_per_thread() const { return (std::ssize(call_.inputs) + std::ssize(chain_.instructions)) * buffer_floats_; }

  void operator()(std::byte* scratch) const {
    const int64_t cycles = buffer_floats_ * (std::ssize(chain_.instructions) + 1) / 4;
    context_.threads.for_ranges(grid_.product(), cycles, [&](int64_t first, int64_t last, int thread) {
      run_blocks(first, last, as_floats(scratch) + thread * floats_per_thread());
    });
  }

 private:
  using Operands = std::array<Operand, Chain::kMaxInputs + Chain::kMaxInstructions>;

  static LoopNest nest_of(const Call& call) {
    std::array<Extents, Chain::kMaxInputs> strides;
    for (size_t i = 0; i < call.inputs.size(); ++i) strides[i] = broadcast_strides(call.input(i).shape, call.output().rank());
    return {call.output().shape, std::span(strides).first(call.inputs.size()), 2};
  }

  void run_blocks(int64_t first, int64_t last, float* buffers) const {
    const int axis = nest_.rank() - 1;
    Operands operands;
    std::array<const float*, Chain::kMaxInputs> expanded{};  // What each input's buffer was last filled from.
    Extents block = unravel(first, grid_);
    for (int64_t i = first; i < last; ++i, advance(block, grid_)) {
      Extents start = block;
      start[axis - 1] *= block_rows_;
      start[axis] *= block_columns_;
      const int64_t rows = std::min(block_rows_, rows_ - start[axis - 1]);
      const int64_t columns = std::min(block_columns_, columns_ - start[axis]);
      for (size_t input = 0; input < call_.inputs.size(); ++input) {
        const float* source = call_.input(input).as<float>() + dot(start, nest_.strides[input]);
        const int64_t row_stride = nest_.strides[input][axis - 1];
        const int64_t column_stride = nest_.strides[input][axis];
        if (block_rows_ == 1 || row_stride == column_stride * columns) {
          operands[input] = {source, column_stride == 0};
          continue;
        }
        float* buffer = buffers + static_cast<int64_t>(input) * buffer_floats_;
        operands[input] = {buffer, false};
        if (std::exchange(expanded[input], source) == source) continue;
        expand(source, row_stride, column_stride, row_stride == 0 ? block_rows_ : rows, buffer);
      }
      run_instructions(operands, buffers, call_.output().as<float>() + dot(start, output_strides_), rows * columns);
    }
  }

  void expand(const float* source, int64_t row_stride, int64_t column_stride, int64_t rows, float* buffer) const {
    for (int64_t row = 0; row < rows; ++row, source += row_stride, buffer += columns_) {
      if (column_stride == 0) {
        std::fill_n(buffer, columns_, *source);
      } else {
        std::copy_n(source, columns_, buffer);
      }
    }
  }

  void run_instructions(Operands& operands, float* buffers, float* output, int64_t count) const {
    auto next = static_cast<int64_t>(call_.inputs.size());
    for (const Chain::Instruction& instruction : chain_.instructions) {
      float* result = &instruction == &chain_.instructions.back() ? output : buffers + next * buffer_floats_;
      const Operand& x = operands[instruction.x];
      if (const auto* kind = std::get_if<BinaryKind>(&instruction.function)) {
        context_.kernels.binary(*kind, x, operands[instruction.y], result, count);
      } else {
        // Its operand has the output's shape, so it is a scalar only if the output is one.
        context_.kernels.unary(std::get<UnaryFunction>(instruction.function), x.data, result, count);
      }
      operands[next++] = {result, false};
    }
  }

  const Chain& chain_;
  const Context& context_;
  const Call& call_;
  LoopNest nest_;
  Extents grid_;
  Extents output_strides_;
  int64_t rows_;
  int64_t columns_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t buffer_floats_;
};

Task prepare_chain(const Chain& chain, const Context& context, const Call& call) {
  const ChainTask task(chain, context, call);
  return {task, context.threads.count() * task.floats_per_thread() * kFloatBytes};
}

}  // namespace

std::unique_ptr<Kernel> create_chain(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_chain);
}

}  // namespace redpoll::cpu
