#include "runtime/dynamic_kernel.hpp"

#include "base/error.hpp"
#include "ops/builder/deferred.hpp"
#include "runtime/plan.hpp"
#include "runtime/specializer.hpp"

namespace redpoll {
namespace {

class HostedOperator final : public DynamicKernel, private Host {
 public:
  HostedOperator(std::shared_ptr<const DynamicOperator> op, OriginPtr origin, const Target& target)
      : op_(std::move(op)), origin_(std::move(origin)), memory_(target.memory) {
    for (const auto& body : op_->bodies()) bodies_.push_back(std::make_unique<Plan>(*body, target));
  }

  std::vector<Data> run(std::span<const Data> inputs) const override {
    try {
      return op_->evaluate(inputs, *this);
    } catch (const Error&) {
      rethrow_with_context(to_string(*origin_));
    }
  }

 private:
  const MemoryBudget& memory() const override { return memory_; }
  std::vector<Data> run_body(size_t index, std::span<const Data> inputs) const override {
    return bodies_[index]->run_nested(inputs);
  }

  std::shared_ptr<const DynamicOperator> op_;
  OriginPtr origin_;
  MemoryBudget memory_;
  std::vector<std::unique_ptr<Plan>> bodies_;
};

}  // namespace

std::unique_ptr<DynamicKernel> create_dynamic_kernel(const Node& node, const Target& target) {
  if (node.as<Deferred>() != nullptr) return std::make_unique<Specializer>(node, target);
  auto op = std::dynamic_pointer_cast<const DynamicOperator>(node.op);
  return op ? std::make_unique<HostedOperator>(std::move(op), node.origin, target) : nullptr;
}

}  // namespace redpoll
