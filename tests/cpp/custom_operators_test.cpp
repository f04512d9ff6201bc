// Custom operators in the C++ API, in place of the last operator of the bundled digits model.
#include <redpoll/redpoll.hpp>
#include <thread>

#include "harness.hpp"

namespace redpoll::test {
namespace {

class ReplacedSoftmax final : public CustomOperator {
 public:
  using Function = std::function<Tensor(const Tensor&)>;

  static Model load(Function function) {
    return Model::load(REDPOLL_EXAMPLES "/digits/digits.onnx",
                       {.operators = {{"Softmax", std::make_shared<ReplacedSoftmax>(std::move(function))}}});
  }

  explicit ReplacedSoftmax(Function function) : function_(std::move(function)) {}

  std::vector<TensorInfo> shape_rule(std::span<const std::optional<TensorInfo>> inputs,
                                     const AttributeMap& /*attributes*/) const override {
    return {inputs[0].value()};
  }
  std::vector<Tensor> kernel(std::span<const std::optional<Tensor>> inputs,
                             const AttributeMap& /*attributes*/) const override {
    return {function_(inputs[0].value())};
  }

 private:
  Function function_;
};

TEST(CustomOperators, RunAtAnySizeFromSeveralThreads) {
  const Model model = ReplacedSoftmax::load([](const Tensor& x) {
    Tensor y(x.dtype(), x.shape());
    std::ranges::fill(y.values<float>(), static_cast<float>(x.shape()[0]));
    return y;
  });
  EXPECT_EQ(model.outputs()[0].shape, (std::vector<Dimension>{"batch", 10}));
  std::vector<std::jthread> threads;
  for (int64_t batch = 1; batch <= 4; ++batch) {
    threads.emplace_back([&model, batch] {
      const Tensor y = model.run(Tensor(DType::kFloat32, {batch, 1, 8, 8}))[0];
      EXPECT_EQ(std::ranges::count(y.values<float>(), batch), 10 * batch);
    });
  }
}

TEST(CustomOperators, MayReturnTheirInput) {
  const Model model = ReplacedSoftmax::load([](const Tensor& x) { return x; });
  const Tensor images = random_tensor({2, 1, 8, 8});
  const Tensor first = model.run(images)[0];
  EXPECT_FALSE(is_close(first, model.run(Tensor(DType::kFloat32, {2, 1, 8, 8}))[0], 0));
  EXPECT_TRUE(is_close(first, model.run(images)[0], 0));
}

TEST(CustomOperators, ErrorsNameTheNode) {
  const auto refusal = [](ReplacedSoftmax::Function function) {
    const Model model = ReplacedSoftmax::load(std::move(function));
    return error_of<InputError>([&] { model.run(random_tensor({2, 1, 8, 8})); });
  };
  EXPECT_TRUE(mentions(refusal([](const Tensor&) -> Tensor { throw std::domain_error("no luck"); }),
                       {"Softmax node", "its kernel failed: no luck"}));
  EXPECT_TRUE(mentions(refusal([](const Tensor&) -> Tensor { throw 7; }), {"Softmax node", "its kernel failed"}));
  EXPECT_TRUE(mentions(refusal([](const Tensor& x) { return Tensor(x.dtype(), {3, 10}); }), {"[3, 10]", "extent 2"}));
  const auto load_null = [] {
    Model::load(REDPOLL_EXAMPLES "/digits/digits.onnx", {.operators = {{"Conv", nullptr}}});
  };
  EXPECT_TRUE(mentions(error_of<InputError>(load_null), {"'Conv' is null"}));
}

}  // namespace
}  // namespace redpoll::test
