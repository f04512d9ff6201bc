#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/function_ref.hpp"

namespace redpoll {

/// Runs the tasks of one operator on several threads, the caller's among them.
///
/// The caller claims idle workers for the length of the call, so several callers can each have some. Each thread starts
/// on its own run of consecutive tasks, so that it meets the same rows from layer to layer. It then takes what the
/// others have not reached, so a fast core does the work that a slow one leaves. An idle worker spins briefly and then
/// sleeps.
class ThreadPool {
 public:
  /// `thread` is below the number of threads asked for, and no two tasks run with the same one at once.
  using Task = FunctionRef<void(int64_t task, int thread)>;

  /// `size` counts one caller, so there is one worker fewer. Workers start when they are first needed.
  explicit ThreadPool(int size);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// The process's pool, with a thread for each logical core. A forked child gets a new one, and so does a caller that
  /// wants more threads, once the process has more cores.
  static ThreadPool& shared(int wanted);

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  /// Runs tasks [0, count) and returns when all are done. Callers that overlap divide the pool evenly between them.
  /// If a task throws, or the caller's Watch ends the work, tasks that have not begun are left out and this throws.
  void run(int64_t count, int threads, Task task);

 private:
  struct Lane;
  struct Worker;

  int claim_workers(Lane& own, int threads);

  std::vector<std::unique_ptr<Worker>> workers_;
  int generation_;  // That of the process in which the workers live.
  std::atomic<int> callers_ = 0;
  std::atomic<int64_t> next_look_ = 0;
  // A shared pool is never destroyed: other threads may be using it, even during exit, and a child has no workers to
  // join. This keeps it within a leak checker's sight.
  const ThreadPool* replaced_ = nullptr;
};

/// A model's share of a pool.
class Threads {
 public:
  /// Up to `count` threads of `pool`, or of the shared pool if that is null.
  explicit Threads(int count, ThreadPool* pool = nullptr) : count_(count), pool_(pool) {}

  int count() const { return count_; }

  /// How many threads are worth waking for work that takes about `cycles` on one.
  int worthwhile(double cycles) const;

  void run(int64_t tasks, int threads, ThreadPool::Task task) const;

  /// Calls `body` on ranges that together cover [0, items), where one item takes about `cycles_each`. It counts
  /// the work, unless that is very short.
  void for_ranges(int64_t items, int64_t cycles_each,
                  FunctionRef<void(int64_t first, int64_t last, int thread)> body) const;

 private:
  int count_;
  ThreadPool* pool_;
};

}  // namespace redpoll
