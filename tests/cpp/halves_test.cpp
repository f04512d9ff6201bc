// Where a graph of 16-bit floats rounds, and where it does not.
#include <cmath>

#include "harness.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::test {
namespace {

Tensor halves_of(const std::vector<double>& values, DType dtype = DType::kFloat16) {
  return tensor_of(dtype, {std::ssize(values)}, values);
}

void expect_values(const Function& function, const Tensors& inputs, const std::vector<double>& wanted) {
  EXPECT_EQ(values_of(evaluate(function, inputs)), wanted);
  expect_matches_plain(function, inputs, 0);
}

TEST(Halves, NothingRoundsBetweenOperators) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    expect_values([](Builder& b, const Values& x) { return sub(b, transpose(b, add(b, x[0], 4096.0), {0}), x[1]); },
                  {halves_of({1, 0.5}, dtype), halves_of({4096, 4096}, dtype)}, {1, 0.5});
  }
}

TEST(Halves, NorBetweenConstants) {
  expect_values(
      [](Builder& b, const Values& x) {
        return mul(b, x[0], unary(b, UnaryKind::kSqrt, square(b, b.scalar(DType::kFloat16, 300))));
      },
      {halves_of({2})}, {600});
}

TEST(Halves, NorOnTheWayIntoADeferredPart) {
  expect_values(
      [](Builder& b, const Values& x) {
        return lower(b, {square(b, x[0]), x[1]}, 1, [](Builder& b, const Values& y) {
          return Values{unary(b, UnaryKind::kSqrt, reduce(b, ReduceKind::kSum, y[0], demand_integers(y[1])))};
        })[0];
      },
      {halves_of({300, 400}), integers({1}, {0})}, {500});
}

TEST(Halves, AnExplicitCastRounds) {
  expect_values([](Builder& b, const Values& x) { return sub(b, explicit_cast(b, x[0], DType::kFloat16), 2048.0); },
                {floats({2}, {2049, 2051})}, {0, 4});
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        return cast(b, square(b, explicit_cast(b, mul(b, x[0], 3.0), DType::kFloat16)), DType::kFloat32);
      },
      {random_tensor({3, 1500})}, 0, {"Chain"});
}

TEST(Halves, ABitCastSeesTheRoundedBits) {
  expect_values([](Builder& b, const Values& x) { return bit_cast(b, add(b, x[0], 1.0), DType::kUInt16); },
                {halves_of({0, 0x1p-12})}, {0x3C00, 0x3C00});
}

TEST(Halves, ACacheIsMovedAsItIs) {
  const Tensors inputs{random_tensor({9, 4}, 1, DType::kFloat16), random_tensor({1, 4}, 2, DType::kFloat16)};
  expect_matches_plain([](Builder& b, const Values& x) { return concat(b, x, 0); }, inputs, 0, {"Concat"});
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        return concat(b, {x[0], square(b, x[1])}, 0);
      },
      inputs, 0, {"Chain", "Concat"});
}

TEST(Halves, GeluFusesWithItsRoundedConstants) {
  using enum UnaryKind;
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    for (const UnaryKind curve : {kErf, kTanh}) {
      expect_matches_plain(
          [&](Builder& b, const Values& x) {
            Value* weights = b.constant(random_tensor({90, 70}, 1, dtype));
            Value* y = matmul(b, cast(b, x[0], dtype), transpose(b, weights, {1, 0}));
            Value* cubic = add(b, y, mul(b, binary(b, BinaryKind::kPow, y, 3.0), 0.044715));
            Value* gate = unary(b, curve, curve == kErf ? div(b, y, std::sqrt(2)) : mul(b, cubic, 0.7978845608));
            return cast(b, mul(b, mul(b, y, add(b, gate, 1.0)), 0.5), DType::kFloat32);
          },
          {random_tensor({5, 70})}, 1e-5, {"FusedMatMul"});
    }
  }
}

}  // namespace
}  // namespace redpoll::test
