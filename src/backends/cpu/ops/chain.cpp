// A chain runs one instruction at a time over a block that stays in the first-level cache.
#include "backends/cpu/creators.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"

namespace redpoll::cpu {
namespace {

// Long enough to hide a call per instruction, short enough that the few live blocks share 32 KiB.
constexpr int64_t kBlockBytes = 4096;

// The inputs, and then the result of each step. A step may need two scalars written out before it.
constexpr size_t kMaxRegisters = Chain::kMaxInputs + 3 * Chain::kMaxInstructions;

class ChainTask {
 public:
  ChainTask(const Chain& chain, const Context& context, const Call& call)
      : context_(context), call_(call), nest_(nest_of(call)), grid_(nest_.shape) {
    int64_t widest = 1;
    for (const TensorRef* input : call.inputs) widest = std::max(widest, input->element_size());
    for (const auto& instruction : chain.instructions) widest = std::max<int64_t>(widest, size_of(instruction.dtype));
    // Short rows are taken several at a time, with broadcast operands written out to match.
    const int64_t block = kBlockBytes / widest;
    rows_ = grid_.end()[-2];
    columns_ = grid_.back();
    block_columns_ = std::min(columns_, block);
    block_rows_ = columns_ < block / 8 ? std::min(rows_, block / columns_) : 1;
    grid_[grid_.size() - 2] = div_up(rows_, block_rows_);
    grid_.back() = div_up(columns_, block_columns_);
    buffer_bytes_ = round_up(block_rows_ * block_columns_ * widest, kAlignment);
    for (size_t i = 0; i < call.inputs.size(); ++i) add_input(i);
    registers_.resize(Chain::kMaxInputs);
    std::vector<size_t> results;
    for (const Chain::Instruction& instruction : chain.instructions) results.push_back(add_steps(instruction, results));
    assign_buffers();
  }

  int64_t bytes_per_thread() const { return buffers_ * buffer_bytes_; }

  void operator()(std::byte* scratch) const {
    const int64_t cycles = buffer_bytes_ * (std::ssize(steps_) + 1) / 16;
    context_.threads.for_ranges(grid_.product(), cycles, [&](int64_t first, int64_t last, int thread) {
      run_blocks(first, last, scratch + thread * bytes_per_thread());
    });
  }

 private:
  struct Register {
    DType dtype;
    bool is_scalar;       // One element stands for the whole block.
    bool is_invariant;    // It is the same in every block.
    int64_t buffer = -1;  // Negative for an input that is read in place, and for the output.
  };

  struct Step {
    std::optional<Chain::Function> function;  // Without one, it writes a scalar out.
    Map map;                                  // Null for a function of floats.
    std::vector<size_t> operands;
    size_t result;
  };

  using Addresses = std::array<const void*, kMaxRegisters>;

  static LoopNest nest_of(const Call& call) {
    std::array<Extents, Chain::kMaxInputs> strides;
    for (size_t i = 0; i < call.inputs.size(); ++i)
      strides[i] = broadcast_strides(call.input(i).shape, call.output().rank());
    return {call.output().shape, std::span(strides).first(call.inputs.size()), 2};
  }

  void add_input(size_t input) {
    const Extents& strides = nest_.strides[input];
    const bool is_one_run = block_rows_ == 1 || strides.end()[-2] == strides.back() * columns_;
    registers_.push_back({call_.input(input).dtype, is_one_run && strides.back() == 0, call_.input(input).count() == 1,
                          is_one_run ? -1 : buffers_++});
  }

  Map map_for(const Chain::Instruction& instruction, DType given) const {
    const Microkernels& ukernels = context_.ukernels;
    if (given == DType::kFloat32 && instruction.dtype == given) return nullptr;
    if (const auto* function = std::get_if<UnaryFunction>(&instruction.function))
      return ukernels.find_unary(function->kind, given);
    if (const auto* kind = std::get_if<BinaryKind>(&instruction.function)) return ukernels.find_binary(*kind, given);
    const Chain::Move move = std::get<Chain::Move>(instruction.function);
    if (move == Chain::Move::kSelect) return ukernels.find_select(static_cast<int64_t>(size_of(instruction.dtype)));
    return move == Chain::Move::kCast ? ukernels.find_cast(given, instruction.dtype) : nullptr;
  }

  size_t add_step(Step step, Register result) {
    step.result = registers_.size();
    registers_.push_back(result);
    return steps_.emplace_back(std::move(step)).result;
  }

  size_t add_steps(const Chain::Instruction& instruction, const std::vector<size_t>& results) {
    Step step{instruction.function};
    Register result{instruction.dtype, true, true};
    for (const size_t number : instruction.operands) {
      const Register& operand = registers_[step.operands.emplace_back(
          number < Chain::kMaxInputs ? number : results[number - Chain::kMaxInputs])];
      result.is_scalar = result.is_scalar && operand.is_scalar;
      result.is_invariant = result.is_invariant && operand.is_invariant;
    }
    step.map = map_for(instruction, registers_[step.operands[0]].dtype);
    for (size_t& number : step.operands) {
      const Register operand = registers_[number];
      if (step.map != nullptr && operand.is_scalar && !result.is_scalar)
        number = add_step({.operands = {number}}, {operand.dtype, false, operand.is_invariant});
    }
    return add_step(std::move(step), result);
  }

  // A buffer serves again once the last step that reads it is done.
  void assign_buffers() {
    std::vector<const Step*> last_reader(registers_.size());
    for (const Step& step : steps_) {
      for (const size_t number : step.operands) last_reader[number] = &step;
    }
    std::vector<int64_t> free;
    for (const Step& step : std::span(steps_).first(steps_.size() - 1)) {
      Register& result = registers_[step.result];
      const bool reuses = !free.empty() && !result.is_invariant;
      result.buffer = reuses ? free.back() : buffers_++;
      if (reuses) free.pop_back();
      for (const size_t number : step.operands) {
        if (number < Chain::kMaxInputs || registers_[number].is_invariant || last_reader[number] != &step) continue;
        free.push_back(registers_[number].buffer);
        last_reader[number] = nullptr;
      }
    }
  }

  void run_blocks(int64_t first, int64_t last, std::byte* buffers) const {
    const int axis = nest_.rank() - 1;
    const TensorRef& out = call_.output();
    Addresses addresses;
    WorkBatch work;
    std::array<const std::byte*, Chain::kMaxInputs> written_out{};  // What each input's buffer was last made from.
    Extents block = unravel(first, grid_);
    for (int64_t i = first; i < last; ++i, advance(block, grid_)) {
      const int64_t row = block[axis - 1] * block_rows_;
      const int64_t column = block[axis] * block_columns_;
      const int64_t rows = std::min(block_rows_, rows_ - row);
      const int64_t columns = std::min(block_columns_, columns_ - column);
      for (size_t input = 0; input < call_.inputs.size(); ++input) {
        const Extents& strides = nest_.strides[input];
        int64_t offset = row * strides[axis - 1] + column * strides[axis];
        for (int outer = 0; outer < axis - 1; ++outer) offset += block[outer] * strides[outer];
        const std::byte* const source = call_.input(input).address(offset);
        addresses[input] = source;
        if (registers_[input].buffer < 0) continue;
        std::byte* const buffer = buffers + registers_[input].buffer * buffer_bytes_;
        addresses[input] = buffer;
        if (std::exchange(written_out[input], source) == source) continue;
        copy_tile({call_.input(input).element_size(),
                   {strides[axis - 1] == 0 ? block_rows_ : rows, strides[axis - 1], columns},
                   {columns, strides[axis], 1}},
                  source, buffer);
      }
      int64_t position = 0;
      for (int outer = 0; outer < axis - 1; ++outer) position = position * grid_[outer] + block[outer];
      for (const Step& step : steps_) {
        const Register& result = registers_[step.result];
        if (result.is_invariant && i > first) continue;
        void* const target = result.buffer >= 0 ? buffers + result.buffer * buffer_bytes_
                                                : out.address((position * rows_ + row) * columns_ + column);
        const int64_t count = result.is_invariant ? block_rows_ * block_columns_ : rows * columns;
        run_step(step, addresses, target, result.is_scalar ? 1 : count);
        addresses[step.result] = target;
      }
      work.count(rows * columns * std::ssize(steps_));  // Some functions take a hundred times what the ranges assume.
    }
  }

  void run_step(const Step& step, const Addresses& addresses, void* target, int64_t count) const {
    const Microkernels& ukernels = context_.ukernels;
    const DType dtype = registers_[step.result].dtype;
    std::array<const void*, 3> operands{};
    for (size_t i = 0; i < step.operands.size(); ++i) operands[i] = addresses[step.operands[i]];
    if (step.map != nullptr) return step.map(operands.data(), target, count);
    if (!step.function)
      return copy_tile({static_cast<int64_t>(size_of(dtype)), {}, {count, 0, 1}}, operands[0], target);
    const auto floats = [&](size_t i) {
      return Operand{static_cast<const float*>(operands[i]), registers_[step.operands[i]].is_scalar};
    };
    auto* const result = static_cast<float*>(target);
    if (const auto* kind = std::get_if<BinaryKind>(&*step.function))
      return ukernels.binary(*kind, floats(0), floats(1), result, count);
    if (const auto* function = std::get_if<UnaryFunction>(&*step.function))
      return ukernels.unary(*function, floats(0).data, result, count);
    if (const auto* kind = std::get_if<TernaryKind>(&*step.function))
      return ukernels.ternary(*kind, floats(0), floats(1), floats(2), result, count);
    ukernels.from_floats(dtype, floats(0).data, target, count);
  }

  const Context& context_;
  const Call& call_;
  LoopNest nest_;
  Extents grid_;  // Of blocks.
  int64_t rows_;
  int64_t columns_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t buffer_bytes_;
  int64_t buffers_ = 0;
  std::vector<Register> registers_;
  std::vector<Step> steps_;
};

Task prepare_chain(const Chain& chain, const Context& context, const Call& call) {
  ChainTask task(chain, context, call);
  const int64_t bytes = context.threads.count() * task.bytes_per_thread();
  return {std::move(task), bytes};
}

}  // namespace

std::unique_ptr<Kernel> create_chain(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_chain);
}

}  // namespace redpoll::cpu
