#include "base/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>

#include "base/os/machine.hpp"
#include "base/watch.hpp"

namespace redpoll {
namespace {

// Long enough to bridge the single-threaded steps inside a run, short enough that an idle model costs nothing.
constexpr std::chrono::microseconds kSpinTime{300};

// Handing work to a spinning thread and waiting for it costs about a microsecond, plus the cache lines that move.
constexpr double kCyclesPerThread = 12'000;

// More ranges than threads, so that one delayed thread does not hold up the rest.
constexpr int64_t kRangesPerThread = 4;

// Work can be stopped only between ranges, so none takes much more than ten milliseconds.
constexpr double kMaxCyclesPerRange = 4e7;
constexpr double kMaxRanges = 1 << 20;

// The caller moves a worker from kIdle or kAsleep to kInvited, and takes back an invitation that was not taken up.
enum State : int { kIdle, kAsleep, kInvited, kWorking, kStopped };

// std::atomic::wait would do, but its waiter table is process-wide state that a fork leaves inconsistent.
void futex(std::atomic<int>& word, int operation, int value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

bool move_state(std::atomic<int>& state, int from, int to) { return state.compare_exchange_strong(from, to); }

// Returns whether `state` left `value` within the spin time.
bool spin_while(const std::atomic<int>& state, int value) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (state.load(std::memory_order_acquire) != value) return true;
      relax_core();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

std::atomic<ThreadPool*> shared_pool = nullptr;

}  // namespace

struct alignas(64) ThreadPool::Lane {
  void signal(State next_state) {
    if (state.exchange(next_state) == kAsleep) futex(state, FUTEX_WAKE_PRIVATE, 1);
  }

  std::atomic<int> state = kIdle;
  std::atomic<int64_t> next = 0;  // This lane's tasks are [next, end).
  int64_t end = 0;
  std::exception_ptr failure;
  std::thread worker;  // Lane 0 has none: it is the caller's.
};

ThreadPool::ThreadPool(int size) {
  for (int i = 0; i < size; ++i) lanes_.push_back(std::make_unique<Lane>());
}

ThreadPool::~ThreadPool() {
  for (const auto& lane : lanes_) {
    lane->signal(kStopped);
    if (lane->worker.joinable()) lane->worker.join();
  }
}

ThreadPool& ThreadPool::shared() {
  // The pool is never destroyed: other threads may run models during exit, and a child has no workers to join.
  ThreadPool* pool = shared_pool.load(std::memory_order_acquire);
  if (pool != nullptr) return *pool;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { shared_pool = nullptr; });
  auto fresh = std::make_unique<ThreadPool>(usable_cores());
  return shared_pool.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
}

void ThreadPool::run(int64_t count, int threads, Task task) {
  threads = static_cast<int>(std::min<int64_t>({threads, size(), count}));
  if (threads <= 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) Watch::check();
      task(i, 0);
    }
    return;
  }
  task_ = &task;
  watch_ = Watch::current();
  threads_ = start_workers(threads);
  for (int i = 0; i < threads_; ++i) {
    lanes_[i]->next.store(count * i / threads_, std::memory_order_relaxed);
    lanes_[i]->end = count * (i + 1) / threads_;
  }
  for (int i = 1; i < threads_; ++i) lanes_[i]->signal(kInvited);
  work(0);
  for (int i = 1; i < threads_; ++i) {
    if (move_state(lanes_[i]->state, kInvited, kIdle)) continue;
    while (!spin_while(lanes_[i]->state, kWorking)) {
      if (!lanes_[0]->failure) attempt(0, [] { Watch::check(); });
      std::this_thread::yield();
    }
  }
  // The caller's own failure comes first: those of the others may only follow from it.
  std::exception_ptr failure;
  for (int i = threads_; i-- > 0;) {
    if (lanes_[i]->failure) failure = std::exchange(lanes_[i]->failure, nullptr);
  }
  busy_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

// Returns how many threads there are, which is fewer than asked for if the system refuses one.
int ThreadPool::start_workers(int threads) {
  for (int i = 1; i < threads; ++i) {
    try {
      if (!lanes_[i]->worker.joinable()) lanes_[i]->worker = std::thread([this, i] { serve(i); });
    } catch (const std::exception&) {
      return i;
    }
  }
  return threads;
}

void ThreadPool::serve(int thread) {
  const FlushDenormals flush;
  std::atomic<int>& state = lanes_[thread]->state;
  while (state.load() != kStopped) {
    if (move_state(state, kInvited, kWorking)) {
      const Watch::Helper helper(watch_);
      work(thread);
      state.store(kIdle, std::memory_order_release);
    } else if (!spin_while(state, kIdle) && move_state(state, kIdle, kAsleep)) {
      while (state.load() == kAsleep) futex(state, FUTEX_WAIT_PRIVATE, kAsleep);
    }
  }
}

void ThreadPool::work(int thread) {
  attempt(thread, [&] {
    for (int step = 0; step < threads_; ++step) {
      Lane& lane = *lanes_[(thread + step) % threads_];
      while (lane.next.load(std::memory_order_relaxed) < lane.end) {
        const int64_t claimed = lane.next.fetch_add(1, std::memory_order_relaxed);
        if (claimed >= lane.end) break;
        (*task_)(claimed, thread);
        Watch::check();
      }
    }
  });
}

// A failure is kept for the caller, and leaves no task to be claimed.
void ThreadPool::attempt(int thread, FunctionRef<void()> action) {
  try {
    action();
  } catch (...) {
    lanes_[thread]->failure = std::current_exception();
    for (int i = 0; i < threads_; ++i) lanes_[i]->next.store(lanes_[i]->end, std::memory_order_relaxed);
  }
}

int Threads::worthwhile(double cycles) const {
  return static_cast<int>(std::clamp(cycles / kCyclesPerThread, 1.0, static_cast<double>(count_)));
}

void Threads::run(int64_t tasks, int threads, ThreadPool::Task task) const {
  if (tasks == 1) return task(0, 0);
  (pool_ != nullptr ? *pool_ : ThreadPool::shared()).run(tasks, threads, task);
}

void Threads::for_ranges(int64_t items, int64_t cycles_each, FunctionRef<void(int64_t, int64_t, int)> body) const {
  const double cycles = static_cast<double>(items) * static_cast<double>(cycles_each);
  const int threads = worthwhile(cycles);
  if (threads == 1 && cycles <= kMaxCyclesPerRange) return body(0, items, 0);
  const auto needed = static_cast<int64_t>(std::min(cycles / kMaxCyclesPerRange, kMaxRanges));
  const int64_t ranges = std::min(items, std::max(round_up(needed, threads), threads * kRangesPerThread));
  run(ranges, threads,
      [&](int64_t range, int thread) { body(items * range / ranges, items * (range + 1) / ranges, thread); });
}

}  // namespace redpoll
