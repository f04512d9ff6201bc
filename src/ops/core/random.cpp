#include "ops/core/random.hpp"

#include <atomic>
#include <cmath>
#include <numbers>
#include <random>

#include "ops/core/elementwise.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

// The SplitMix64 generator, whose n-th number is a function of n alone.
uint64_t scramble(uint64_t n) {
  n *= 0x9E3779B97F4A7C15;
  n = (n ^ (n >> 30)) * 0xBF58476D1CE4E5B9;
  n = (n ^ (n >> 27)) * 0x94D049BB133111EB;
  return n ^ (n >> 31);
}

double fraction(uint64_t n, int bits) { return std::ldexp(static_cast<double>(scramble(n) >> (64 - bits)), -bits); }

// No more bits than the type holds, or a number just below 1 would round up to it.
int significant_bits(DType dtype) {
  if (dtype == DType::kFloat64) return 53;
  if (dtype == DType::kFloat32) return 24;
  return dtype == DType::kFloat16 ? 11 : 8;
}

struct Random final : Operator {
  Random(Distribution how, uint64_t seed) : distribution(how), next(scramble(seed)) {}
  std::string_view name() const override { return "Random"; }
  bool depends_on_width() const override { return true; }
  bool is_foldable() const override { return false; }

  void evaluate(const Call& call) const override {
    const TensorRef& out = call.output();
    uint64_t n = next.fetch_add(2 * out.count());
    for (int64_t i = 0; i < out.count(); ++i, n += 2) {
      if (distribution == Distribution::kUniform) {
        out.set(i, fraction(n, significant_bits(out.dtype)));
      } else {
        out.set(i, std::sqrt(-2 * std::log1p(-fraction(n, 53))) * std::cos(2 * std::numbers::pi * fraction(n + 1, 53)));
      }
    }
  }

  Distribution distribution;
  mutable std::atomic<uint64_t> next;  // Concurrent runs take separate stretches of the series.
};

}  // namespace

Value* random(Builder& b, Distribution distribution, DType dtype, Shape shape, std::optional<uint64_t> seed) {
  validate(is_float(dtype), "random numbers must be floating-point, not {}", name_of(dtype));
  return b.add(std::make_shared<Random>(distribution, seed ? *seed : std::random_device()()), {}, dtype,
               std::move(shape));
}

Value* draw_classes(Builder& b, Value* logits, const Dim& count, std::optional<uint64_t> seed) {
  validate(logits->rank() == 2, "the probabilities must be a matrix, but have {} axes", logits->rank());
  Value* bounds = unsqueeze(b, cumulate(b, ReduceKind::kSum, softmax(b, cast(b, logits, DType::kFloat64), 1), 1), {1});
  Value* draws = random(b, Distribution::kUniform, DType::kFloat64, {logits->dim(0), count, 1}, seed);
  // Scaling by the total keeps the last bound above every draw, whatever the rounding.
  draws = mul(b, draws, reduce(b, ReduceKind::kMax, bounds, {2}));
  return arg_reduce(b, ReduceKind::kMax, binary(b, BinaryKind::kLess, draws, bounds), 2, false);
}

}  // namespace redpoll
