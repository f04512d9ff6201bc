// The roofline are what the kernels themselves reach under the best conditions.
#include <chrono>

#include "backends/cpu/cpu_backend.hpp"

namespace redpoll::cpu {
namespace {

constexpr int64_t kDepth = 64;  // A panel of this depth stays in the first-level cache.
constexpr int64_t kRows = 48;
constexpr int64_t kUncachedBytes = int64_t{64} << 20;

// The best of several rounds, in which each thread does `work` once.
double rate(const Threads& threads, double work, int rounds, FunctionRef<void(int64_t thread)> action) {
  double best = 0;
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    threads.run(threads.count(), threads.count(), [&](int64_t task, int) { action(task); });
    best = std::max(
        best, work * threads.count() / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

Roofline measure(const Microkernels& ukernels, const Threads& threads) {
  const int64_t floats = std::max(kUncachedBytes / threads.count(), l2_cache_bytes() * 2) / kFloatBytes;
  const Tensor zeros(DType::kFloat32, {threads.count(), floats});
  const auto own = [&](int64_t thread) { return TensorRef(zeros).as<float>() + thread * floats; };

  const std::array<int64_t, kRows> offsets{};
  const auto products = [&](int per_word, FunctionRef<void(const Panel&, float*)> multiply) {
    constexpr int kRepeats = 50;
    return rate(threads, 2.0 * kRepeats * kRows * kDepth * static_cast<double>(ukernels.nr * per_word), 200,
                [&](int64_t thread) {
                  float* const words = own(thread);
                  for (int i = 0; i < kRepeats; ++i)
                    multiply({words, offsets.data(), kRows, offsets.data(), 1, kDepth, words, ukernels.nr, words},
                             words + kDepth * ukernels.nr);
                });
  };
  const auto reading = [&](int64_t count, int repeats, int rounds) {
    return rate(threads, static_cast<double>(count * repeats * kFloatBytes), rounds, [&](int64_t thread) {
      float sum = 0;
      for (int i = 0; i < repeats; ++i) ukernels.reduce_rows(ReduceKind::kSum, own(thread), count, &sum, 1);
    });
  };
  const bool has_quads = ukernels.gemm_u8s8 != nullptr;
  return {products(1,
                   [&](const Panel& panel, float* c) {
                     ukernels.gemm_f32(panel, {c, 0});
                   }),
          products(has_quads ? 4 : 2,
                   [&](const Panel& panel, float* c) {
                     (has_quads ? ukernels.gemm_u8s8 : ukernels.gemm_s16)(
                         panel, {c, 0, DType::kInt32, static_cast<const std::int32_t*>(panel.a)});
                   }),
          reading(l2_cache_bytes() / 2 / kFloatBytes, 8, 10), reading(floats, 1, 3),
          l2_cache_bytes() * threads.count()};
}

}  // namespace

Roofline CpuBackend::roofline() const {
  return *roofline_.find_or_make<Roofline>(
      "", [&] { return std::make_shared<Roofline>(measure(context_.ukernels, context_.threads)); });
}

}  // namespace redpoll::cpu
