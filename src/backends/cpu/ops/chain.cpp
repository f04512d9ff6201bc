// A chain runs one instruction at a time over a block that stays in the first-level cache.
#include "backends/cpu/creators.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"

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
    for (size_t i = 0; i < call.inputs.size(); ++i) sizes_[i] = call.input(i).element_size();
    output_strides_ = dense_strides(nest_.shape);
    buffer_floats_ = scratch_floats(block_rows_ * block_columns_);
  }

  int64_t floats_per_thread() const {
    return (std::ssize(call_.inputs) + std::ssize(chain_.instructions)) * buffer_floats_;
  }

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
    for (size_t i = 0; i < call.inputs.size(); ++i)
      strides[i] = broadcast_strides(call.input(i).shape, call.output().rank());
    return {call.output().shape, std::span(strides).first(call.inputs.size()), 2};
  }

  void run_blocks(int64_t first, int64_t last, float* buffers) const {
    const int axis = nest_.rank() - 1;
    Operands operands;
    std::array<const std::byte*, Chain::kMaxInputs> fetched{};  // Where each input's operand last came from.
    Extents block = unravel(first, grid_);
    for (int64_t i = first; i < last; ++i, advance(block, grid_)) {
      Extents start = block;
      start[axis - 1] *= block_rows_;
      start[axis] *= block_columns_;
      const int64_t rows = std::min(block_rows_, rows_ - start[axis - 1]);
      const int64_t columns = std::min(block_columns_, columns_ - start[axis]);
      for (size_t input = 0; input < call_.inputs.size(); ++input) {
        const TensorRef& in = call_.input(input);
        const std::byte* source = in.as<std::byte>() + dot(start, nest_.strides[input]) * sizes_[input];
        if (std::exchange(fetched[input], source) == source && repeats(input)) continue;
        operands[input] = fetch(input, source, rows, columns, buffers + static_cast<int64_t>(input) * buffer_floats_);
      }
      run_instructions(operands, buffers, dot(start, output_strides_), rows * columns);
    }
  }

  // Whether the input's part of a block depends on nothing but where it starts.
  bool repeats(size_t input) const { return block_rows_ > 1 && nest_.strides[input][nest_.rank() - 2] == 0; }

  // The input's part of a block as floats: in place if it can be, else in `buffer`.
  Operand fetch(size_t input, const std::byte* source, int64_t rows, int64_t columns, float* buffer) const {
    const DType dtype = call_.input(input).dtype;
    const int64_t row_stride = nest_.strides[input][nest_.rank() - 2];
    const bool is_constant_in_row = nest_.strides[input].back() == 0;
    if (block_rows_ == 1 || row_stride == (is_constant_in_row ? 0 : columns)) {
      if (dtype == DType::kFloat32) return {reinterpret_cast<const float*>(source), is_constant_in_row};
      context_.ukernels.to_floats(dtype, source, buffer, is_constant_in_row ? 1 : rows * columns);
      return {buffer, is_constant_in_row};
    }
    // The operand is one row for all, or one element for each row.
    context_.ukernels.to_floats(dtype, source, buffer, is_constant_in_row ? rows : columns);
    for (int64_t row = (is_constant_in_row ? rows : block_rows_) - 1; row >= 0; --row) {
      if (is_constant_in_row) std::fill_n(buffer + row * columns, columns, float{buffer[row]});
      if (!is_constant_in_row && row > 0) std::copy_n(buffer, columns, buffer + row * columns);
    }
    return {buffer, false};
  }

  void run_instructions(Operands& operands, float* buffers, int64_t position, int64_t count) const {
    const TensorRef& out = call_.output();
    const Microkernels& ukernels = context_.ukernels;
    auto next = static_cast<int64_t>(call_.inputs.size());
    for (const Chain::Instruction& instruction : chain_.instructions) {
      const bool is_output = &instruction == &chain_.instructions.back() && out.dtype == DType::kFloat32;
      float* result = is_output ? out.as<float>() + position : buffers + next * buffer_floats_;
      const auto operand = [&](size_t i) { return operands[instruction.operands[i]]; };
      if (const auto* binary = std::get_if<BinaryKind>(&instruction.function)) {
        ukernels.binary(*binary, operand(0), operand(1), result, count);
      } else if (const auto* ternary = std::get_if<TernaryKind>(&instruction.function)) {
        ukernels.ternary(*ternary, operand(0), operand(1), operand(2), result, count);
      } else if (const auto* dtype = std::get_if<DType>(&instruction.function)) {
        std::array<std::uint16_t, kBlock> halves;
        ukernels.from_floats(*dtype, operand(0).data, halves.data(), count);
        ukernels.to_floats(*dtype, halves.data(), result, count);
      } else {
        // Its operand has the output's shape, so it is a scalar only if the output is one.
        ukernels.unary(std::get<UnaryFunction>(instruction.function), operand(0).data, result, count);
      }
      operands[next++] = {result, false};
    }
    if (out.dtype != DType::kFloat32)
      ukernels.from_floats(out.dtype, operands[next - 1].data, out.address(position), count);
  }

  const Chain& chain_;
  const Context& context_;
  const Call& call_;
  LoopNest nest_;
  Extents grid_;
  Extents output_strides_;
  std::array<int64_t, Chain::kMaxInputs> sizes_{};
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
