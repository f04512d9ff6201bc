#include "import/gguf/rope.hpp"

#include <cmath>
#include <numbers>

#include "base/allowance.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::gguf {
namespace {

// YaRN leaves alone the pairs that turn at least so often within the original context, and fully stretches those that
// turn at most once.
constexpr double kYarnFastTurns = 32, kYarnSlowTurns = 1;

// From 0 to 1: how much of the stretch applies to a pair.
double stretched_share(const Rope& rope, int64_t pair) {
  if (!rope.is_yarn) return 1;
  const auto pairs = static_cast<double>(rope.pairs);
  const auto pair_with = [&](double turns) {
    const double wavelength = static_cast<double>(rope.original_context) / turns;
    return pairs * std::log(wavelength / (2 * std::numbers::pi)) / std::log(rope.base);
  };
  const double first = std::max(std::floor(pair_with(kYarnFastTurns)), 0.0);
  const double last = std::min(std::ceil(pair_with(kYarnSlowTurns)), 2 * pairs - 1);
  return std::clamp((static_cast<double>(pair) - first) / std::max(last - first, 0.001), 0.0, 1.0);
}

// Each pair's angle at position 1.
Value* frequencies(Builder& b, const Rope& rope, Weights& weights) {
  count_structure<float>(rope.pairs);
  Tensor own = b.memory().tensor(DType::kFloat32, {rope.pairs});
  for (int64_t pair = 0; float& frequency : own.values<float>()) {
    const double share = stretched_share(rope, pair);
    const double unscaled = std::pow(rope.base, -static_cast<double>(pair++) / static_cast<double>(rope.pairs));
    frequency = static_cast<float>(unscaled * (1 - share + share / rope.stretch));
  }
  Value* result = b.constant(own);
  // Llama 3 has a divisor for each pair. LongRoPE has two.
  if (weights.has("rope_freqs.weight")) return div(b, result, weights.vector(b, "rope_freqs.weight", rope.pairs));
  if (!weights.has("rope_factors_long.weight")) return result;
  Value* long_factors = weights.vector(b, "rope_factors_long.weight", rope.pairs);
  Value* short_factors = weights.vector(b, "rope_factors_short.weight", rope.pairs);
  return div(b, result, rope.is_long ? long_factors : short_factors);
}

}  // namespace

Rope Rope::read(Keys& keys, int64_t head_size, int64_t trained, int64_t context) {
  const int64_t turned = keys.size("rope.dimension_count", head_size);
  validate(turned % 2 == 0 && turned <= head_size, "{} elements of a head of {} cannot be rotated in pairs", turned,
           head_size);
  const float base = keys.real("rope.freq_base", 10000);
  validate(base > 1, "the base of the rotary embedding cannot be {}", base);

  const std::string_view scaling = keys.string("rope.scaling.type");
  if (!scaling.empty() && scaling != "none" && scaling != "linear" && scaling != "yarn" && scaling != "longrope")
    keys.refuse(text("the rotary scaling '{}'", printable(scaling)));
  const float factor = keys.real("rope.scaling.factor", keys.real("rope.scale_linear", 0));
  const int64_t stated = keys.count("rope.scaling.original_context_length", 0);
  const int64_t original = stated > 0 ? stated : trained;
  keys.find("rope.scaling.finetuned");
  keys.allow("rope.scaling.yarn_beta_fast", kYarnFastTurns);
  keys.allow("rope.scaling.yarn_beta_slow", kYarnSlowTurns);
  keys.allow("rope.scaling.yarn_ext_factor", 1);
  keys.allow("rope.scaling.yarn_attn_factor", 1);
  return {.pairs = turned / 2,
          .base = base,
          .stretch = factor == 0 || scaling == "none" ? 1 : factor,
          .is_yarn = scaling == "yarn",
          .magnitude = keys.real("rope.scaling.attn_factor", 1),
          .original_context = original,
          .is_long = context > original};
}

Angles angles_at(Builder& b, Value* positions, const Rope& rope, Weights& weights) {
  Value* angles = mul(b, unsqueeze(b, cast(b, positions, DType::kFloat32), {2, 3}), frequencies(b, rope, weights));
  const double magnitude = rope.magnitude * (rope.is_yarn && rope.stretch > 1 ? 1 + 0.1 * std::log(rope.stretch) : 1);
  const auto scaled = [&](UnaryKind kind) {
    Value* y = unary(b, kind, angles);
    return magnitude != 1 ? mul(b, y, magnitude) : y;
  };
  return {scaled(UnaryKind::kCos), scaled(UnaryKind::kSin)};
}

}  // namespace redpoll::gguf
