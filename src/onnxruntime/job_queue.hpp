#pragma once

#include <functional>
#include <memory>

namespace redpoll::ort {

/// Does jobs in the order of their arrival, a few at a time, on threads that last only while there is work.
class JobQueue {
 public:
  explicit JobQueue(int most_at_once);
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;

  /// Waits for all the jobs, unless it is one of them that destroys the queue. The others are then still done.
  ~JobQueue();

  /// The job must not throw.
  void add(std::function<void()> job);

 private:
  struct State;

  static void work(const std::shared_ptr<State>& state);

  std::shared_ptr<State> state_;
};

}  // namespace redpoll::ort
