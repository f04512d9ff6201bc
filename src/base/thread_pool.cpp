#include "base/thread_pool.hpp"

#include <algorithm>
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include "base/os/machine.hpp"
#include "base/pieces.hpp"

namespace redpoll {
namespace {

// Long enough to bridge the single-threaded steps inside a run, short enough that an idle model costs nothing.
constexpr int64_t kSpinNanoseconds = 300'000;

// Handing work to a spinning thread and waiting for it costs about a microsecond, plus the cache lines that move.
constexpr double kCyclesPerThread = 12'000;

// At the end the others wait for the slowest thread's last range, so ranges are many. Beyond the least number, each
// must be long enough that claiming it and starting on new memory do not show.
constexpr double kMinRangesPerThread = 4;
constexpr double kMaxRangesPerThread = 16;
constexpr double kCyclesPerRange = 100'000;

// Work that does not count itself is stopped between ranges.
constexpr double kMaxCyclesPerRange = kMaxUncountedCycles;
constexpr double kMaxRanges = 1 << 20;

// The caller moves a worker from kIdle or kAsleep to kInvited, and takes back an invitation that was not taken up.
enum State : int { kIdle, kAsleep, kInvited, kWorking, kStopped };

bool move_state(std::atomic<int>& state, int from, int to) { return state.compare_exchange_strong(from, to); }

// Returns whether `state` left `value` within the spin time.
bool spin_while(const std::atomic<int>& state, int value) {
  const int64_t deadline = clock_nanoseconds() + kSpinNanoseconds;
  do {
    for (int i = 0; i < 32; ++i) {
      if (state.load(std::memory_order_acquire) != value) return true;
      relax_core();
    }
  } while (clock_nanoseconds() < deadline);
  return false;
}

// How often a pool that is too small asks whether the process has been given more cores.
constexpr int64_t kLookNanoseconds = 100'000'000;

std::atomic<ThreadPool*> shared_pool = nullptr;

}  // namespace

// One thread's part in one call. The lanes of a call form a ring, and the caller's own is on its stack.
struct alignas(64) ThreadPool::Lane {
  // It takes its own tasks from the front and the others' from the back, so each thread's stay next to each other.
  void work() {
    attempt([&] {
      Lane* lane = this;
      do {
        while (lane->left.load(std::memory_order_relaxed) > 0 &&
               lane->left.fetch_sub(1, std::memory_order_relaxed) > 0) {
          (*task)(lane == this ? next++ : lane->end.fetch_sub(1, std::memory_order_relaxed) - 1, thread);
          Watch::check();
        }
        lane = lane->neighbour;
      } while (lane != this);
    });
  }

  // A failure is kept for the caller, and leaves no task to be claimed.
  void attempt(FunctionRef<void()> action) {
    try {
      action();
    } catch (...) {
      failure = std::current_exception();
      left.store(0, std::memory_order_relaxed);
      for_others([](Lane& lane) { lane.left.store(0, std::memory_order_relaxed); });
    }
  }

  // `action` may give the lane away.
  template <class Action>
  void for_others(const Action& action) {
    for (Lane* lane = neighbour; lane != this;) action(*std::exchange(lane, lane->neighbour));
  }

  void signal(State next_state) {
    if (state.exchange(next_state) == kAsleep) wake_one(state);
  }

  // One cache line, on which a worker spins, brings it all that it needs to start.
  std::atomic<int> state = kIdle;
  int thread = 0;
  int64_t next = 0;  // This lane's tasks are [next, end).
  std::atomic<int64_t> end = 0;
  std::atomic<int64_t> left = 0;  // Whoever lowers it from above 0 may take one of them.
  Lane* neighbour = this;
  const Watch* watch = nullptr;
  std::optional<Task> task;

  // A worker touches this line only when it fails, so it stays in the cache of a caller that comes again and again.
  alignas(64) std::atomic<bool> is_claimed = false;
  std::exception_ptr failure;
};

struct ThreadPool::Worker {
  // Fails if another caller has the worker, or the system refuses it a thread.
  bool claim() {
    if (lane.is_claimed.load(std::memory_order_relaxed) || lane.is_claimed.exchange(true, std::memory_order_acquire))
      return false;
    try {
      if (!thread.joinable()) unpin(thread = std::thread([this] { serve(); }));
      return true;
    } catch (const std::exception&) {
      lane.is_claimed.store(false, std::memory_order_release);
      return false;
    }
  }

  void serve() {
    const FlushDenormals flush;
    std::atomic<int>& state = lane.state;
    while (state.load() != kStopped) {
      if (move_state(state, kInvited, kWorking)) {
        const Watch::Helper helper(lane.watch);
        lane.work();
        state.store(kIdle, std::memory_order_release);
      } else if (!spin_while(state, kIdle) && move_state(state, kIdle, kAsleep)) {
        while (state.load() == kAsleep) sleep_on(state, kAsleep);
      }
    }
  }

  Lane lane;
  std::thread thread;
};

ThreadPool::ThreadPool(int size) : generation_(fork_generation()) {
  for (int i = 1; i < size; ++i) workers_.push_back(std::make_unique<Worker>());
}

ThreadPool::~ThreadPool() {
  for (const auto& worker : workers_) {
    worker->lane.signal(kStopped);
    if (worker->thread.joinable()) worker->thread.join();
  }
}

ThreadPool& ThreadPool::shared(int wanted) {
  ThreadPool* pool = shared_pool.load(std::memory_order_acquire);
  const bool is_alive = pool != nullptr && pool->generation_ == fork_generation();
  if (is_alive && (wanted <= pool->size() || coarse_clock_nanoseconds() < pool->next_look_)) return *pool;
  const int cores = logical_cores();
  if (is_alive && cores <= pool->size()) {
    pool->next_look_ = coarse_clock_nanoseconds() + kLookNanoseconds;
    return *pool;
  }
  auto fresh = std::make_unique<ThreadPool>(cores);
  fresh->replaced_ = pool;
  return shared_pool.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
}

void ThreadPool::run(int64_t count, int threads, Task task) {
  threads = static_cast<int>(std::min<int64_t>({threads, size(), count}));
  if (threads <= 1) {
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) Watch::check();
      task(i, 0);
    }
    return;
  }
  Lane own;
  threads = claim_workers(own, threads);
  const Watch* const watch = Watch::current();
  int thread = 0;
  const auto assign = [&](Lane& lane) {
    lane.thread = thread++;
    const int64_t end = count * (lane.thread + 1) / threads;
    lane.next = count * lane.thread / threads;
    lane.end.store(end, std::memory_order_relaxed);
    lane.left.store(end - lane.next, std::memory_order_relaxed);
    lane.watch = watch;
    lane.task = task;
  };
  assign(own);
  own.for_others(assign);
  own.for_others([](Lane& lane) { lane.signal(kInvited); });
  own.work();
  own.for_others([&](Lane& lane) {
    if (lane.state.load(std::memory_order_relaxed) == kInvited && move_state(lane.state, kInvited, kIdle)) return;
    while (!spin_while(lane.state, kWorking)) {
      if (!own.failure) own.attempt([] { Watch::check(); });
      std::this_thread::yield();
    }
  });
  // No worker is given back before all have finished, since each looks into the others' lanes.
  own.for_others([&](Lane& lane) {
    // The caller's own failure comes first: those of the others may only follow from it.
    if (!own.failure) own.failure = lane.failure;
    lane.failure = nullptr;
    lane.is_claimed.store(false, std::memory_order_release);
  });
  callers_.fetch_sub(1, std::memory_order_relaxed);
  if (own.failure) std::rethrow_exception(own.failure);
}

// Counts the caller in, links workers into its ring, and returns how many threads that makes.
int ThreadPool::claim_workers(Lane& own, int threads) {
  const int callers = callers_.fetch_add(1, std::memory_order_relaxed) + 1;
  const int64_t wanted = std::min<int64_t>(threads, div_up(size(), callers));
  int claimed = 1;
  Lane* last = &own;
  // Each caller takes a core itself, so each after the first leaves one more worker unused.
  for (int i = 0; i < size() - callers && claimed < wanted; ++i) {
    if (!workers_[i]->claim()) continue;
    last->neighbour = &workers_[i]->lane;
    last = last->neighbour;
    ++claimed;
  }
  last->neighbour = &own;
  return claimed;
}

int Threads::worthwhile(double cycles) const {
  return static_cast<int>(std::clamp(cycles / kCyclesPerThread, 1.0, static_cast<double>(count_)));
}

void Threads::run(int64_t tasks, int threads, ThreadPool::Task task) const {
  if (tasks == 1) return task(0, 0);
  (pool_ != nullptr ? *pool_ : ThreadPool::shared(threads)).run(tasks, threads, task);
}

void Threads::for_ranges(int64_t items, int64_t cycles_each, FunctionRef<void(int64_t, int64_t, int)> body) const {
  const double cycles = static_cast<double>(items) * static_cast<double>(cycles_each);
  const int threads = worthwhile(cycles);
  if (threads == 1 && cycles <= kMaxCyclesPerRange) {
    count_unless_short(static_cast<int64_t>(cycles));
    return body(0, items, 0);
  }
  const auto needed = static_cast<int64_t>(std::min(cycles / kMaxCyclesPerRange, kMaxRanges));
  const auto each =
      static_cast<int64_t>(std::clamp(cycles / threads / kCyclesPerRange, kMinRangesPerThread, kMaxRangesPerThread));
  const int64_t ranges = std::min(items, std::max(round_up(needed, threads), threads * each));
  run(ranges, threads,
      [&](int64_t range, int thread) { body(items * range / ranges, items * (range + 1) / ranges, thread); });
}

}  // namespace redpoll
