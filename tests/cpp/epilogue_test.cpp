// Any list of steps after any kind of GEMM.
#include "harness.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"
#include "runtime/recorder.hpp"

namespace redpoll::test {
namespace {

class Epilogues : public Seeded {};

// `x` holds an operand of the result's shape at 1, and one for each column at 2.
Value* with_step(Builder& b, Value* y, int64_t step, const Values& x) {
  if (step == 0) return add(b, y, x[1]);
  if (step == 1) return mul(b, x[1], y);
  if (step == 2) return add(b, x[2], y);
  if (step == 3) return mul(b, y, x[2]);
  if (step == 4) return binary(b, BinaryKind::kPRelu, y, x[2]);
  if (step == 5) return unary(b, {UnaryKind::kClamp, -2, 3}, y);
  return unary(b, step == 6 ? UnaryFunction{UnaryKind::kSilu} : UnaryFunction{UnaryKind::kLeakyRelu, 0.25F}, y);
}

TEST_F(Epilogues, AnyStepsJoinAnyGemm) {
  struct Subject {
    Sizes weights;
    int64_t groups = 1;
  };
  constexpr int64_t kChannels = 36;
  // A matrix product, and direct, grouped, depthwise and Winograd convolutions.
  const std::vector<Subject> subjects{{{kChannels, kChannels}},
                                      {{kChannels, 1, 1, kChannels}},
                                      {{kChannels, 3, 3, 12}, 3},
                                      {{kChannels, 3, 3, 1}, kChannels},
                                      {{kChannels, 3, 3, kChannels}}};
  for (int trial = 0; trial < 30; ++trial) {
    const Subject& subject = subjects[trial % subjects.size()];
    const bool is_integer = trial / subjects.size() % 2 == 1;
    Sizes steps(any({1, 2, 4}));
    for (int64_t& step : steps) step = any({0, 1, 2, 3, 4, 5, 6, 7});
    const Function function = [&](Builder& b, const Values& x) {
      const auto real = [&](Value* v) {
        return is_integer ? dequantize(b, v, {b.scalar(DType::kFloat32, 1.0 / 128), b.scalar(DType::kInt8, 0)}) : v;
      };
      Value* w = real(b.constant(random_tensor(subject.weights, 1, x[0]->dtype())));
      Value* y = w->rank() == 2 ? matmul(b, real(x[0]), w)
                                : conv(b, real(x[0]), w, nullptr, square(subject.weights[1]), subject.groups);
      for (const int64_t step : steps) y = with_step(b, y, step, x);
      return y;
    };
    const Sizes image{1, 9, 10, kChannels};
    const Tensors inputs{random_tensor(image, trial, is_integer ? DType::kInt8 : DType::kFloat32), random(image),
                         random({kChannels})};
    SCOPED_TRACE(text("trial {}, steps {}", trial, to_string(steps)));
    expect_matches_plain(function, inputs, 3e-4);
    EXPECT_EQ(Compiled(function, inputs, runnable_isas().back()).steps().size(), 1U);
  }
}

TEST_F(Epilogues, StepsPassAReshapeThatKeepsTheColumns) {
  for (const Shape& shape : {Shape{2, 3, 40}, Shape{2, 6, 20}}) {
    const Function function = [&](Builder& b, const Values& x) {
      Value* y = reshape(b, matmul(b, x[0], b.constant(random_tensor({9, 40}))), shape);
      for (const int64_t step : {6, 3, 0}) y = with_step(b, y, step, x);
      return y;
    };
    const Sizes sizes = constant_extents(shape).to_vector();
    using Steps = std::vector<std::string>;
    expect_matches_plain(function, {random({6, 9}), random(sizes), random({sizes.back()})}, 1e-5,
                         sizes.back() == 40 ? Steps{"FusedMatMul"} : Steps{"FusedMatMul", "Chain"});
  }
}

TEST_F(Epilogues, AStepThatStaysApartSaysWhy) {
  const auto note = [&](const std::function<Value*(Builder&, Value*)>& after) {
    const Function function = [&](Builder& b, const Values& x) {
      return after(b, matmul(b, x[0], b.constant(random_tensor({4, 5}))));
    };
    const Tensors inputs{random({1, 4})};
    const Compiled compiled(function, inputs, Isa::kPortable);
    Recorder recorder;
    compiled(inputs);
    return std::string(recorder.records().back().note);
  };
  EXPECT_TRUE(mentions(note([](Builder& b, Value* y) { return sub(b, relu(b, y), y); }), {"other steps read"}));
  EXPECT_TRUE(mentions(note([](Builder& b, Value* y) {
                         return add(b, y, b.constant(random_tensor({3, 5})));
                       }),
                       {"broadcast"}));
  EXPECT_EQ(note(relu), "");
}

}  // namespace
}  // namespace redpoll::test
