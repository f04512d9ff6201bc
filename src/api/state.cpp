#include "api/state.hpp"

#include <algorithm>
#include <mutex>

namespace redpoll {
namespace {

// The caller may write to a feed after the run, so state that is one of them is copied.
void unshare(Data& kept, std::span<const Data> feeds) {
  if (!kept.is_tensor()) return;
  const Tensor& tensor = kept.tensor();
  const auto shares = [&](const Data& feed) { return feed.is_tensor() && feed.tensor().owner() == tensor.owner(); };
  if (tensor.size() == 0 || std::ranges::none_of(feeds, shares)) return;
  kept = MemoryBudget(0).copy(tensor);
}

}  // namespace

void State::reset() {
  const std::lock_guard turn(turn_);
  replace(nullptr);
}

std::vector<Data> State::run(const Plan& plan, std::span<const Data> feeds, std::span<const Tensor* const> buffers,
                             FunctionRef<void(std::span<Data>)> deliver) {
  if (initial_.empty()) {
    std::vector<Data> results = plan.run(feeds, buffers);
    deliver(results);
    return results;
  }
  const std::lock_guard turn(turn_);
  const std::vector<Data>& current = latest_ != nullptr ? *latest_ : initial_;
  std::vector<Data> inputs(feeds.begin(), feeds.end());
  inputs.insert(inputs.end(), current.begin(), current.end());
  std::vector<Data> results = plan.run(inputs, buffers);
  std::vector<Data> next(results.end() - std::ssize(initial_), results.end());
  results.resize(results.size() - next.size());
  for (Data& kept : next) unshare(kept, feeds);
  deliver(results);
  replace(std::make_unique<std::vector<Data>>(std::move(next)));
  return results;
}

}  // namespace redpoll
