// The thread pool, and what threads share.
#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <thread>

#include "base/error.hpp"
#include "base/lru_cache.hpp"
#include "base/thread_pool.hpp"
#include "base/watch.hpp"

#include <gtest/gtest.h>

namespace redpoll::test {
namespace {

// g++ 12's std::latch loses wake-ups where the system has no futex, as on Windows.
class Latch {
 public:
  explicit Latch(int count) : count_(count) {}

  void count_down() {
    const std::lock_guard guard(mutex_);
    if (--count_ == 0) opened_.notify_all();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    opened_.wait(lock, [&] { return count_ <= 0; });
  }

  void arrive_and_wait() {
    count_down();
    wait();
  }

 private:
  std::mutex mutex_;
  std::condition_variable opened_;
  int count_;
};

void in_threads(int count, const std::function<void(int)>& action) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back(action, i);
}

TEST(ThreadPool, RunsEachTaskOnceForSeveralCallers) {
  ThreadPool pool(6);
  in_threads(3, [&](int caller) {
    const int threads = 2 + caller;
    for (int64_t count = 0; count < 200; ++count) {
      std::vector<int> runs(count);
      std::vector<int64_t> by_thread(threads);
      pool.run(count, threads, [&](int64_t task, int thread) {
        ++runs[task];
        ++by_thread.at(thread);
      });
      ASSERT_EQ(std::ranges::count(runs, 1), count);
      ASSERT_EQ(std::reduce(by_thread.begin(), by_thread.end()), count);
    }
  });
}

// No task ends until all six run at once.
TEST(ThreadPool, GivesEachOfTwoCallersItsOwnWorkers) {
  ThreadPool pool(6);
  Latch all(6);
  in_threads(2, [&](int) { pool.run(3, 3, [&](int64_t, int) { all.arrive_and_wait(); }); });
}

TEST(ThreadPool, LeavesACallerHalfWhileAnotherWorks) {
  ThreadPool pool(6);
  Latch begun(1);
  Latch ended(1);
  const std::jthread other([&] {
    pool.run(2, 2, [&](int64_t task, int) {
      if (task == 0) begun.count_down();
      ended.wait();
    });
  });
  begun.wait();
  Latch half(3);
  pool.run(600, 6, [&](int64_t task, int thread) {
    EXPECT_LT(thread, 3);
    if (task % 200 == 0) half.arrive_and_wait();
  });
  ended.count_down();
}

TEST(ThreadPool, TakesAnothersTasksFromTheBack) {
  ThreadPool pool(2);
  Latch begun(1);
  Latch taken(1);
  std::vector<int64_t> order;
  pool.run(8, 2, [&](int64_t task, int thread) {
    if (thread == 1) {
      begun.count_down();
      return taken.wait();
    }
    begun.wait();
    order.push_back(task);
    if (order.size() == 7) taken.count_down();
  });
  EXPECT_EQ(order, (std::vector<int64_t>{0, 1, 2, 3, 7, 6, 5}));
}

// Whichever thread takes the stuck task, the other must do the rest of its share too.
TEST(ThreadPool, AFastThreadTakesTheWorkOfASlowOne) {
  ThreadPool pool(2);
  for (const int64_t stuck : {0, 50}) {
    Latch rest(99);
    pool.run(100, 2, [&](int64_t task, int) { task == stuck ? rest.wait() : rest.count_down(); });
  }
}

TEST(ThreadPool, AFailureReachesItsOwnCallerAlone) {
  ThreadPool pool(4);
  in_threads(2, [&](int caller) {
    for (int round = 0; round < 100; ++round) {
      std::atomic<int> done = 0;
      const auto run = [&] {
        pool.run(20, 2, [&](int64_t task, int) {
          if (caller == 0 && task == round % 20) throw std::domain_error("a task");
          ++done;
        });
      };
      if (caller == 0) {
        EXPECT_THROW(run(), std::domain_error);
      } else {
        run();
        EXPECT_EQ(done, 20);
      }
    }
  });
}

TEST(ThreadPool, RangesCoverEveryItemOnce) {
  ThreadPool pool(3);
  for (const int64_t items : {1, 5, 47, 1000}) {
    for (const int64_t cycles : {1, 10'000, 10'000'000}) {
      std::vector<int> runs(items);
      Threads(3, &pool).for_ranges(items, cycles, [&](int64_t first, int64_t last, int) {
        for (int64_t i = first; i < last; ++i) ++runs[i];
      });
      EXPECT_EQ(std::ranges::count(runs, 1), items) << cycles;
    }
  }
}

TEST(ForkSafeLock, AdmitsOneThreadAtATime) {
  ForkSafeLock lock;
  int count = 0;
  in_threads(4, [&](int) {
    for (int i = 0; i < 5000; ++i) {
      const std::lock_guard guard(lock);
      ++count;
    }
  });
  EXPECT_EQ(count, 20'000);
}

TEST(ForkSafeLock, WaitingEndsAtATimeout) {
  ForkSafeLock lock;
  const std::lock_guard guard(lock);
  in_threads(1, [&](int) {
    const auto wait = [&] {
      const Watch watch({.timeout = std::chrono::milliseconds(5)});
      lock.lock();
    };
    EXPECT_THROW(wait(), LimitError);
  });
}

TEST(LruCache, DropsWhatWasUsedLongestAgo) {
  LruCache cache(2);
  std::string made;
  for (const char key : std::string("abacabc")) {
    const auto value = cache.find_or_make<char>({&key, 1}, [&] {
      made += key;
      return std::make_shared<char>(key);
    });
    EXPECT_EQ(*value, key);
  }
  EXPECT_EQ(made, "abcbc");
}

TEST(LruCache, ThreadsMakeValuesAtOnceAndAllGetOne) {
  LruCache cache(2);
  Latch making(3);
  std::array<std::shared_ptr<const int>, 3> values;
  in_threads(3, [&](int thread) {
    values[thread] = cache.find_or_make<int>("key", [&] {
      making.arrive_and_wait();
      return std::make_shared<int>(thread);
    });
  });
  EXPECT_EQ(std::ranges::count(values, values[0]), 3);
}

}  // namespace
}  // namespace redpoll::test
