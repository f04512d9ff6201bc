// The gates of recurrent cells, in one pass.
#include "backends/cpu/microkernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

void advance_lstm(const float* inputs, const float* sums, int64_t width, float* kept, float* state, float* result) {
  for_each_vector(width, [&](int64_t i, auto n) HWY_ATTR {
    const auto gate = [&](int64_t number) HWY_ATTR {
      return load(sums + number * width + i, n) + load(inputs + number * width + i, n);
    };
    const Vec memory = times_sigmoid(load(kept + i, n), gate(2)) + times_sigmoid(tanh(gate(3)), gate(0));
    const Vec output = times_sigmoid(tanh(memory), gate(1));
    store(memory, kept + i, n);
    store(output, state + i, n);
    store(output, result + i, n);
  });
}

void advance_gru(const float* inputs, const float* sums, int64_t width, const float* kept, float* state,
                 float* result) {
  for_each_vector(width, [&](int64_t i, auto n) HWY_ATTR {
    const auto gate = [&](int64_t number) HWY_ATTR {
      return load(sums + number * width + i, n) + load(inputs + number * width + i, n);
    };
    const Vec product = load(sums + 2 * width + i, n) + (kept != nullptr ? load(kept + i, n) : splat(0));
    const Vec candidate = tanh(times_sigmoid(product, gate(1)) + load(inputs + 2 * width + i, n));
    const Vec output = hn::MulAdd(load(state + i, n) - candidate, sigmoid(gate(0)), candidate);
    store(output, state + i, n);
    store(output, result + i, n);
  });
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
