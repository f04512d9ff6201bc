#include "api/state.hpp"

#include <chrono>
#include <thread>

#include "base/machine.hpp"

namespace redpoll {

// A mutex that a fork caught held would stay so in the child. This lock says which process holds it.
class State::Turn {
 public:
  explicit Turn(std::atomic<int>& holder) : holder_(holder) {
    const int process = process_id();
    while (holder.exchange(process, std::memory_order_acquire) == process)
      std::this_thread::sleep_for(std::chrono::microseconds(20));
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
  const std::lock_guard lock(fork_safe_mutex());
  current_.swap(next);
  return results;
}

}  // namespace redpoll
