// Operators whose shapes depend on the values of their inputs, on one plan from run to run.
#include <cmath>

#include "harness.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/special/band_part.hpp"

namespace redpoll::test {
namespace {

using Numbers = std::vector<double>;

TEST(Range, GoesEitherWayOrNowhere) {
  const Function function = [](Builder& b, const Values& x) { return range(b, x[0], x[1], x[2]); };
  for (const DType dtype : {DType::kInt32, DType::kInt64, DType::kFloat32}) {
    const auto bounds = [&](double start, double limit, double step) {
      return Tensors{tensor_of(dtype, {}, {start}), tensor_of(dtype, {}, {limit}), tensor_of(dtype, {}, {step})};
    };
    const Compiled plan(function, bounds(0, 0, 1), choose_isa());
    EXPECT_EQ(values_of(plan(bounds(1, 8, 3))), (Numbers{1, 4, 7}));
    EXPECT_EQ(values_of(plan(bounds(5, 1, -2))), (Numbers{5, 3}));
    EXPECT_EQ(plan(bounds(5, 1, 1)).shape(), Sizes{0});
    EXPECT_TRUE(mentions(error_of<InputError>([&] { plan(bounds(0, 1, 0)); }), {"subject", "step"}));
  }
}

TEST(Range, CountsIntegersExactly) {
  const Tensor result =
      evaluate([](Builder& b, const Values& x) { return range(b, b.from_dim(0), x[0], b.from_dim(int64_t{1} << 52)); },
               {integers({}, {0x1p52 + 1})});
  EXPECT_EQ(values_of(result), (Numbers{0, 0x1p52}));
}

TEST(Reduce, TakesAxesThatChangeFromRunToRun) {
  const Tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  for (const bool keep : {false, true}) {
    const Compiled plan(
        [=](Builder& b, const Values& in) { return reduce(b, ReduceKind::kSum, in[0], demand_integers(in[1]), keep); },
        {x, integers({1}, {0})}, choose_isa(), {0});
    EXPECT_TRUE(is_close(plan({x, integers({1}, {0})}), floats(keep ? Sizes{1, 3} : Sizes{3}, {5, 7, 9}), 0));
    EXPECT_TRUE(is_close(plan({x, integers({2}, {-1, 1})}), floats(keep ? Sizes{2, 1} : Sizes{2}, {6, 15}), 0));
    EXPECT_TRUE(is_close(plan({x, integers({0}, {})}), x, 0));
    EXPECT_TRUE(
        is_close(plan({floats({0, 3}, {}), integers({1}, {0})}), floats(keep ? Sizes{1, 3} : Sizes{3}, {0, 0, 0}), 0));
    EXPECT_TRUE(mentions(error_of<InputError>([&] { plan({x, integers({1}, {2})}); }), {"axis 2"}));
  }
}

TEST(Broadcast, GoesBothWaysWithEitherRankTheLarger) {
  const Tensor x = floats({2, 1}, {1, 2});
  const Compiled plan([](Builder& b, const Values& in) { return broadcast_to(b, in[0], b.dims(in[1])); },
                      {x, integers({1}, {1})}, choose_isa(), {0});
  EXPECT_TRUE(is_close(plan({x, integers({1}, {2})}), floats({2, 2}, {1, 1, 2, 2}), 0));
  EXPECT_TRUE(is_close(plan({x, integers({3}, {2, 1, 1})}), floats({2, 2, 1}, {1, 2, 1, 2}), 0));
  EXPECT_EQ(plan({x, integers({1}, {0})}).shape(), (Sizes{2, 0}));
  EXPECT_TRUE(mentions(error_of<InputError>([&] { plan({x, integers({2}, {3, 1})}); }), {"[2, 1]", "[3, 1]"}));
}

TEST(Slice, TakesBeginAndSizeForEveryType) {
  for (int i = 0; i < static_cast<int>(DType::kString); ++i) {
    const auto dtype = static_cast<DType>(i);
    const Tensor x = tensor_of(dtype, {2, 3}, {1, 1, 1, 1, 0, 1});
    const auto inputs = [&](const Numbers& begin, const Numbers& size) {
      return Tensors{x, integers({2}, begin), integers({2}, size)};
    };
    const Compiled plan([](Builder& b, const Values& in) { return slice(b, in[0], b.dims(in[1]), b.dims(in[2])); },
                        inputs({0, 0}, {0, 0}), choose_isa());
    EXPECT_TRUE(is_close(plan(inputs({0, 1}, {2, -1})), tensor_of(dtype, {2, 2}, {1, 1, 0, 1}), 0)) << name_of(dtype);
    EXPECT_EQ(plan(inputs({2, 0}, {-1, 2})).shape(), (Sizes{0, 2}));
    EXPECT_THROW(plan(inputs({1, 0}, {2, 1})), InputError);
  }
}

TEST(Slice, StridedFormClampsAndRunsBackwards) {
  const Tensor x = floats({5}, {0, 1, 2, 3, 4});
  const Compiled plan(
      [](Builder& b, const Values& in) {
        const Shape bounds = b.dims(in[1]);
        return strided_slice(b, in[0], {{0, bounds[0], bounds[1], bounds[2]}});
      },
      {x, integers({3}, {0, 0, 1})}, choose_isa());
  EXPECT_EQ(values_of(plan({x, integers({3}, {1, 0x1p63, 2})})), (Numbers{1, 3}));
  EXPECT_EQ(values_of(plan({x, integers({3}, {-1, -0x1p63, -2})})), (Numbers{4, 2, 0}));
  EXPECT_EQ(values_of(plan({x, integers({3}, {3, 1, 1})})), Numbers{});
}

TEST(BandPart, SelectsAndKeepsASideWhoseBoundIsNegative) {
  const Tensor x = floats({3, 3}, {1, 2, NAN, 4, 5, 6, INFINITY, 8, 9});
  const auto band = [&](double below, double above) {
    return evaluate([](Builder& b, const Values& in) { return band_part(b, in[0], b.dim(in[1]), b.dim(in[2])); },
                    {x, integers({}, {below}), integers({}, {above})});
  };
  EXPECT_TRUE(is_close(band(1, 0), floats({3, 3}, {1, 0, 0, 4, 5, 0, 0, 8, 9}), 0));
  EXPECT_TRUE(is_close(band(0, -1), floats({3, 3}, {1, 2, NAN, 0, 5, 6, 0, 0, 9}), 0));
  EXPECT_TRUE(is_close(band(-1, -1), x, 0));
}

TEST(Shape, ArithmeticOnExtentsLeavesNoSteps) {
  const Function function = [](Builder& b, const Values& x) {
    Value* half = div(b, pick(b, b.from_dims(x[0]->shape()), 0, 0), 2.0);
    return unary(b, UnaryKind::kNeg, slice_axis(b, x[0], 0, b.dim(half), -1));
  };
  const Compiled plan(function, {floats({1}, {0})}, choose_isa(), {0});
  EXPECT_EQ(plan.steps(), std::vector<std::string>{"Chain"});
  EXPECT_EQ(values_of(plan({floats({5}, {1, 2, 3, 4, 5})})), (Numbers{-3, -4, -5}));
}

}  // namespace
}  // namespace redpoll::test
