// soak SECONDS MODEL...: a server's life in short. Eight threads run the models at random sizes, with timeouts,
// cancellations and forks. Every result must be right, and the process must end at most 10% larger than early on.
#include <redpoll/redpoll.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <cmath>
#include <fstream>
#include <iostream>
#include <mutex>
#include <random>
#include <shared_mutex>
#include <thread>

namespace {

using namespace redpoll;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int kThreads = 8;
constexpr size_t kSamplesPerTenth = 100;

// With this, bytes that the budget failed to refund would soon fail a run.
constexpr size_t kMemoryLimit = size_t{2} << 30;

// A sanitizer's allocator can be left locked in a child, so under one a fork waits for the others to end their work.
class ForkGate {
 public:
  std::shared_lock<std::shared_mutex> for_work() { return pass<std::shared_lock<std::shared_mutex>>(); }
  std::unique_lock<std::shared_mutex> for_fork() { return pass<std::unique_lock<std::shared_mutex>>(); }

 private:
  template <class Lock>
  Lock pass() {
#if defined(REDPOLL_SANITIZED)
    const std::lock_guard turn(queue_);
    return Lock(working_);
#else
    return {};
#endif
  }

  std::mutex queue_;  // Without it, new work would keep a fork waiting for ever.
  std::shared_mutex working_;
};

ForkGate gate;

struct Case {
  const Model* model;
  NamedData feeds;
  NamedData results;
};

// A batch is small, and other sizes are up to `most`. Floats lie between -1 and 1, and integers are 0.
NamedData random_feeds(const Model& model, std::mt19937& engine, std::int64_t most) {
  std::map<std::string, std::int64_t> sizes;
  NamedData feeds;
  for (const TensorInfo& input : model.inputs()) {
    std::vector<std::int64_t> shape;
    for (const Dimension& dimension : input.shape.value()) {
      const auto* name = std::get_if<std::string>(&dimension);
      const bool is_batch = shape.empty() && input.shape->size() > 3;
      const auto size = static_cast<std::int64_t>(1 + engine() % (is_batch ? 4 : most));
      shape.push_back(name == nullptr ? std::get<std::int64_t>(dimension) : sizes.emplace(*name, size).first->second);
    }
    Tensor tensor(input.dtype.value(), shape);
    if (tensor.dtype() == DType::kFloat32)
      std::ranges::generate(tensor.values<float>(),
                            [&] { return std::uniform_real_distribution(-1.0F, 1.0F)(engine); });
    feeds.add(input.name, tensor);
  }
  return feeds;
}

bool agree(const Tensor& got, const Tensor& want) {
  if (got.dtype() != want.dtype() || got.shape() != want.shape()) return false;
  if (got.dtype() == DType::kInt64) return std::ranges::equal(got.values<std::int64_t>(), want.values<std::int64_t>());
  return std::ranges::equal(got.values<float>(), want.values<float>(),
                            [](float x, float y) { return std::abs(x - y) <= 1e-3F * (1 + std::abs(y)); });
}

bool gives_its_results(const Case& trial, const RunOptions& options = {}) {
  const NamedData results = trial.model->run(trial.feeds, {}, options);
  return std::ranges::equal(results, trial.results,
                            [](const auto& x, const auto& y) { return agree(x.second.tensor(), y.second.tensor()); });
}

bool gives_its_results_in_a_child(const Case& trial) {
  pid_t child = 0;
  {
    const auto alone = gate.for_fork();
    child = fork();
    if (child == 0) {
      alarm(300);
      _exit(gives_its_results(trial) ? 0 : 1);
    }
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

struct Counts {
  std::atomic<int> runs = 0;
  std::atomic<int> stopped = 0;
  std::atomic<int> forks = 0;
  std::atomic<int> wrong = 0;
};

void serve(const std::vector<Case>& cases, unsigned seed, Clock::time_point end, Counts& counts) {
  std::mt19937 engine(seed);
  for (int turn = 0; Clock::now() < end; ++turn) {
    const Case& trial = cases[engine() % cases.size()];
    if (turn % 50 == 2) {
      ++counts.forks;
      counts.wrong += gives_its_results_in_a_child(trial) ? 0 : 1;
      continue;
    }
    const auto working = gate.for_work();
    const Seconds delay = std::uniform_real_distribution(0.0, 0.005)(engine) * 1s;
    const auto kind = engine() % 4;
    Cancellation cancellation;
    const std::jthread canceller = kind != 0 ? std::jthread() : std::jthread([&] {
      std::this_thread::sleep_for(delay);
      cancellation.cancel();
    });
    try {
      counts.wrong +=
          gives_its_results(trial, {kind == 1 ? std::optional(delay) : std::nullopt, &cancellation}) ? 0 : 1;
      ++counts.runs;
    } catch (const LimitError& error) {
      const std::string_view message = error.what();
      const bool was_asked = kind <= 1 && message.find(kind == 0 ? "cancelled" : "timeout") != std::string_view::npos;
      if (!was_asked) std::cerr << message << "\n";
      ++(was_asked ? counts.stopped : counts.wrong);
    }
  }
}

double resident_mebibytes() {
  const auto working = gate.for_work();
  std::ifstream file("/proc/self/statm");
  double pages = 0;
  file >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
}

double median_of(std::span<const double> samples) {
  std::vector<double> values(samples.begin(), samples.end());
  std::ranges::sort(values);
  return values[values.size() / 2];
}

int soak(Seconds length, std::span<char*> paths) {
  std::vector<Model> models;
  models.reserve(paths.size());
  std::vector<Case> cases;
  std::mt19937 engine(1);
  const bool is_short = length < 60s;
  for (const char* path : paths) {
    const Model& model = models.emplace_back(Model::load(path, {.memory_limit = kMemoryLimit}));
    const Model alone = Model::load(path, {.threads = 1});
    for (int i = 0; i < (is_short ? 12 : 100); ++i) {
      NamedData feeds = random_feeds(model, engine, is_short ? 24 : (i % 50 == 0 ? 400 : 64));
      cases.push_back({&model, feeds, alone.run(feeds)});
    }
  }

  Counts counts;
  std::array<double, 10 * kSamplesPerTenth> memory{};
  {
    const auto start = Clock::now();
    const auto end = start + std::chrono::duration_cast<Clock::duration>(length);
    std::barrier together(kThreads);  // Starting and ending a thread use the allocator too.
    std::vector<std::jthread> threads;
    for (unsigned seed = 0; seed < kThreads; ++seed) {
      threads.emplace_back([&, seed] {
        together.arrive_and_wait();
        serve(cases, seed, end, counts);
        together.arrive_and_wait();
      });
    }
    for (size_t sample = 0; sample < memory.size(); ++sample) {
      std::this_thread::sleep_until(start + length * static_cast<double>(sample) / memory.size());
      memory.at(sample) = resident_mebibytes();
    }
  }
  std::cout << counts.runs << " runs, " << counts.stopped << " stopped, " << counts.forks << " forks, " << counts.wrong
            << " wrong\nMiB in each tenth:";
  const auto in_tenths = [&](size_t first, size_t count) {
    return median_of(std::span(memory).subspan(first * kSamplesPerTenth, count * kSamplesPerTenth));
  };
  for (size_t tenth = 0; tenth < 10; ++tenth) std::cout << " " << std::lround(in_tenths(tenth, 1));
  std::cout << "\n";
  // The allocator takes longer than a short run to settle, and what it holds wanders by a tenth from minute to minute.
  const bool is_flat = is_short || in_tenths(7, 3) <= 1.1 * in_tenths(1, 3);
  return counts.wrong == 0 && counts.runs > 0 && counts.stopped > 0 && counts.forks > 0 && is_flat ? 0 : 1;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count < 3) throw std::invalid_argument("usage: soak SECONDS MODEL...");
    return soak(Seconds(std::stod(arguments[1])), std::span(arguments, count).subspan(2));
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 2;
  }
}
