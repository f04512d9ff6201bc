#include "passes/pattern.hpp"

#include <gtest/gtest.h>

#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::test {
namespace {

class Patterns : public testing::Test {
 protected:
  Patterns() { b.set_origin(std::make_shared<Origin>()); }

  Value* input() { return graph.add_input(Type::tensor(DType::kFloat32, Shape{2, 3})); }

  Graph graph;
  Builder b{graph, MemoryBudget(1 << 20)};
  Value* u = input();
  Value* v = input();
  const Pattern x, y;
};

TEST_F(Patterns, APatternThatOccursTwiceIsOneValue) {
  EXPECT_EQ((x * x).match(mul(b, u, u))[x], u);
  EXPECT_FALSE((x * x).match(mul(b, u, v)));
  const Pattern sum = x + y;
  EXPECT_FALSE((sum * sum).match(mul(b, add(b, u, v), add(b, u, v))));
  EXPECT_TRUE(((x + y) * (x + y)).match(mul(b, add(b, u, v), add(b, v, u))));
}

TEST_F(Patterns, ALaterOperandUndoesAnEarlierChoice) {
  const Match m = ((x + y) / x).match(div(b, add(b, u, v), v));
  ASSERT_TRUE(m);
  EXPECT_EQ(m[x], v);
  EXPECT_EQ(m[y], u);
  EXPECT_FALSE(((x - y) / x).match(div(b, sub(b, u, v), v)));
}

TEST_F(Patterns, NumbersAreComparedInTheTypeOfTheConstant) {
  EXPECT_TRUE((0.1 * x).match(mul(b, u, 0.1)));
  EXPECT_FALSE((0.1 * x).match(mul(b, u, 0.1001)));
  const Pattern factor = pattern::scalar();
  EXPECT_EQ((factor * x).match(mul(b, u, 3.0)).number(factor), 3);
  EXPECT_FALSE((pattern::constant() * x).match(mul(b, u, v)));
}

TEST_F(Patterns, AnAlternativeThatFailsLeavesNoCaptures) {
  const Pattern either = (y + 1) | x;
  const Match m = either.match(add(b, u, v));
  ASSERT_TRUE(m);
  EXPECT_EQ(m[y], nullptr);
  EXPECT_EQ(either.match(add(b, u, 1.0))[y], u);
  EXPECT_EQ((x & pattern::op<Elementwise>()).match(u)[x], nullptr);
}

TEST_F(Patterns, OperandsMayVaryInNumber) {
  using namespace pattern;
  Value* two = concat(b, {u, v}, 0);
  Value* three = concat(b, {u, v, v}, 1);
  const Pattern third, joined = op<Concat>({x, y, optional(third)});
  EXPECT_TRUE(joined.match(two));
  EXPECT_EQ(joined.match(three)[third], v);
  EXPECT_EQ(joined.match(three).op<Concat>(joined).axis, 1);
  EXPECT_FALSE(op<Concat>({x, y}).match(three));
  EXPECT_TRUE(op<Concat>({rest(x)}).match(three));
  EXPECT_FALSE(op<Concat>({x, rest(x)}).match(three));
  EXPECT_FALSE(op<Concat>({rest()}, [](const Concat& op) { return op.axis == 0; }).match(three));
}

TEST_F(Patterns, AnyClassOfOperatorMatches) {
  struct Custom final : Op {
    std::string_view name() const override { return "Custom"; }
  };
  Value* custom = b.add_unfolded(std::make_shared<Custom>(), {u}, {u->type}).output();
  EXPECT_EQ(pattern::op<Custom>({x}).match(custom)[x], u);
  EXPECT_FALSE(pattern::op<Elementwise>().match(custom));
  EXPECT_TRUE(pattern::op<Elementwise>().match(add(b, u, v)));
}

TEST_F(Patterns, ViewsOnlyChangeAxesOfExtentOne) {
  Value* sum = add(b, u, v);
  const Pattern seen = pattern::viewed(x);
  EXPECT_EQ(seen.match(transpose(b, reshape(b, sum, {2, 1, 3}), {1, 0, 2}))[x], sum);
  EXPECT_EQ(seen.match(sum)[x], sum);
  EXPECT_FALSE(pattern::viewed(x + y).match(reshape(b, sum, {3, 2})));
  EXPECT_FALSE(pattern::viewed(x + y).match(transpose(b, sum, {1, 0})));
}

TEST_F(Patterns, OnlyANearMissHasAReason) {
  const Pattern scaled = (x + y).used_once("the sum is shared") * pattern::unary(UnaryKind::kExp, x);
  Value* sum = add(b, u, v);
  Value* near = mul(b, sum, unary(b, UnaryKind::kExp, u));
  EXPECT_TRUE(scaled.match(near));
  Value* far = mul(b, sum, v);
  EXPECT_FALSE(scaled.match(near));
  EXPECT_EQ(scaled.match(near).why(), "the sum is shared");
  EXPECT_EQ(scaled.match(far).why(), "");
}

TEST_F(Patterns, ConditionsAndRewritesCanAskForAnotherMatch) {
  Value* sum = add(b, u, v);
  EXPECT_EQ((x + y).where([&](const Match& m) { return m[x] == v; }).match(sum)[y], u);
  EXPECT_EQ((x + y).apply(sum, [&](const Match& m) { return m[x] == v ? m[y] : nullptr; }), u);
  EXPECT_EQ((x - y).apply(sum, [&](const Match& m) { return m[x]; }), nullptr);
}

}  // namespace
}  // namespace redpoll::test
