// Shares the plain evaluation of a batch among the threads. See Operator::item_rank.
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// Items [first, first + count) of a tensor, along one axis in place of its first `batch_rank`.
TensorRef items_of(const TensorRef& tensor, int batch_rank, int64_t first, int64_t count) {
  Extents shape{count};
  for (int axis = batch_rank; axis < tensor.rank(); ++axis) shape.push_back(tensor.shape[axis]);
  return {tensor.dtype, shape, tensor.address(first * tensor.shape.product(batch_rank, tensor.rank()))};
}

void evaluate_items(const Operator& op, const MemoryBudget& memory, const Call& call, int64_t first, int64_t count) {
  const int batch_rank = call.input(0).rank() - op.item_rank();
  const TensorRef x = items_of(call.input(0), batch_rank, first, count);
  const TensorRef y = items_of(call.output(), batch_rank, first, count);
  std::vector<const TensorRef*> inputs(call.inputs.begin(), call.inputs.end());
  inputs[0] = &x;
  const std::array outputs{&y};
  DimValues no_symbols;
  const Call part{inputs, outputs, no_symbols};
  const Reservation working(memory, op.working_bytes(part));
  op.evaluate(part);
}

class BatchKernel final : public Kernel {
 public:
  BatchKernel(std::shared_ptr<const Operator> op, Context context) : op_(std::move(op)), context_(std::move(context)) {}

  Task prepare(const Call& call) const override {
    constexpr int64_t kCyclesPerElement = 8;
    const int64_t items = call.input(0).shape.product(0, call.input(0).rank() - op_->item_rank());
    const auto execute = [this, &call, items](std::byte*) {
      context_.threads.for_ranges(
          items, call.input(0).count() / items * kCyclesPerElement,
          [&](int64_t first, int64_t last, int) { evaluate_items(*op_, context_.memory, call, first, last - first); });
    };
    return {execute, 0, "plain"};
  }

 private:
  std::shared_ptr<const Operator> op_;
  Context context_;
};

}  // namespace

std::unique_ptr<Kernel> create_batches(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  auto op = std::dynamic_pointer_cast<const Operator>(node.op);
  return op && op->item_rank() >= 0 ? std::make_unique<BatchKernel>(std::move(op), context) : nullptr;
}

}  // namespace redpoll::cpu
