#include "onnxruntime/job_queue.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace redpoll::ort {
namespace {

thread_local const void* served_queue = nullptr;

}  // namespace

struct JobQueue::State {
  int most_workers = 0;
  int workers = 0;
  std::deque<std::function<void()>> jobs;
  std::mutex mutex;
  std::condition_variable worker_left;
};

JobQueue::JobQueue(int most_at_once) : state_(std::make_shared<State>()) { state_->most_workers = most_at_once; }

JobQueue::~JobQueue() {
  if (served_queue == state_.get()) return;
  std::unique_lock lock(state_->mutex);
  state_->worker_left.wait(lock, [&] { return state_->workers == 0; });
}

void JobQueue::add(std::function<void()> job) {
  const std::lock_guard lock(state_->mutex);
  if (state_->workers < state_->most_workers) {
    std::thread(work, state_).detach();
    ++state_->workers;
  }
  state_->jobs.push_back(std::move(job));
}

void JobQueue::work(const std::shared_ptr<State>& state) {
  served_queue = state.get();
  std::unique_lock lock(state->mutex);
  while (!state->jobs.empty()) {
    std::function<void()> job = std::move(state->jobs.front());
    state->jobs.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
  }
  --state->workers;
  state->worker_left.notify_all();
}

}  // namespace redpoll::ort
