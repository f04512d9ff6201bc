#include "api/state.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "base/os/machine.hpp"
#include "base/watch.hpp"

namespace redpoll {
namespace {

// The caller may write to a feed after the run, so state that is one of them is copied.
void unshare(Data& kept, std::span<const Data> feeds) {
  if (!kept.is_tensor()) return;
  const Tensor& tensor = kept.tensor();
  const auto shares = [&](const Data& feed) { return feed.is_tensor() && feed.tensor().owner() == tensor.owner(); };
  if (tensor.size() == 0 || std::ranges::none_of(feeds, shares)) return;
  Tensor own(tensor.dtype(), tensor.shape());
  std::memcpy(own.data(), tensor.data(), tensor.bytes());
  kept = std::move(own);
}

}  // namespace

// A mutex that a fork caught held would stay so in the child. This lock says which process holds it.
class State::Turn {
 public:
  explicit Turn(std::atomic<int>& holder) : holder_(holder) {
    const int process = process_id();
    while (holder.exchange(process, std::memory_order_acquire) == process) {
      Watch::check();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
  ~Turn() { holder_.store(0, std::memory_order_release); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  std::atomic<int>& holder_;
};

void State::reset() {
  const Turn turn(holder_);
  std::vector<Data> fresh = initial_;
  const std::lock_guard lock(fork_safe_mutex());
  current_.swap(fresh);
}

std::vector<Data> State::run(const Plan& plan, std::span<const Data> feeds, std::span<const Tensor* const> buffers) {
  if (initial_.empty()) return plan.run(feeds, buffers);
  const Turn turn(holder_);
  std::vector<Data> inputs(feeds.begin(), feeds.end());
  inputs.insert(inputs.end(), current_.begin(), current_.end());
  std::vector<Data> results = plan.run(inputs, buffers);
  std::vector<Data> next(results.end() - std::ssize(initial_), results.end());
  results.resize(results.size() - next.size());
  for (Data& kept : next) unshare(kept, feeds);
  const std::lock_guard lock(fork_safe_mutex());
  current_.swap(next);
  return results;
}

}  // namespace redpoll
