// The C++ API, on the bundled digits model.
#include <redpoll/redpoll.hpp>
#include <thread>

#include "base/os/mapped_file.hpp"
#include "harness.hpp"

namespace redpoll::test {
namespace {

const std::filesystem::path kDigits = REDPOLL_EXAMPLES "/digits/digits.onnx";

TEST(Model, DescribesItself) {
  const Model model = Model::load(kDigits);
  ASSERT_EQ(model.inputs().size(), 1U);
  EXPECT_EQ(model.inputs()[0].name, "image");
  EXPECT_EQ(model.inputs()[0].shape, (std::vector<Dimension>{"batch", 1, 8, 8}));
  EXPECT_EQ(model.outputs()[0].shape, (std::vector<Dimension>{"batch", 10}));
}

TEST(Model, LoadsFromBytesThatAreThenGone) {
  const Tensor images = random_tensor({3, 1, 8, 8});
  const Model model = [] {
    const std::string bytes(MappedFile(kDigits).bytes());
    return Model::load(std::as_bytes(std::span(bytes)));
  }();
  EXPECT_TRUE(is_close(model.run({{"image", images}})["probabilities"], Model::load(kDigits).run(images)[0], 0));
}

TEST(Model, WritesIntoTheCallersBuffer) {
  const Model model = Model::load(kDigits);
  const NamedData feeds{{"image", random_tensor({2, 1, 8, 8})}};
  const Tensor buffer(DType::kFloat32, {2, 10});
  EXPECT_EQ(model.run(feeds, {{"probabilities", buffer}})[0].data(), buffer.data());
  EXPECT_TRUE(is_close(buffer, model.run(feeds)[0], 0));

  const auto refusal = [&](const std::string& name, const Tensor& wrong) {
    return error_of<InputError>([&] { model.run(feeds, {{name, wrong}}); });
  };
  EXPECT_TRUE(mentions(refusal("probabilities", Tensor(DType::kFloat32, {10, 2})), {"[2, 10]", "[10, 2]"}));
  EXPECT_TRUE(mentions(refusal("scores", buffer), {"no output 'scores'"}));
  const NamedData twice{{"probabilities", buffer}, {"probabilities", buffer}};
  EXPECT_TRUE(mentions(error_of<InputError>([&] { model.run(feeds, twice); }), {"'probabilities' has two buffers"}));

  const Tensor over_the_image(DType::kFloat32, {2, 10}, feeds[0].data());
  model.run(feeds, {{"probabilities", over_the_image}});
  EXPECT_TRUE(is_close(over_the_image, buffer, 0));
}

TEST(Model, ErrorsNameTheCauseAndLeaveItWorking) {
  const Model model = Model::load(kDigits, {.memory_limit = 1 << 20});
  const auto refusal = [&](const NamedData& feeds) { return error_of<InputError>([&] { model.run(feeds); }); };
  const Tensor image = random_tensor({1, 1, 8, 8});
  EXPECT_TRUE(mentions(refusal({{"imgae", image}}), {"imgae", "'image'"}));
  EXPECT_TRUE(mentions(refusal({}), {"'image' is missing"}));
  EXPECT_TRUE(mentions(refusal({{"image", image}, {"image", image}}), {"twice"}));
  EXPECT_TRUE(
      mentions(refusal({{"image", Tensor(DType::kUInt8, {8, 8})}}), {"float32[batch, 1, 8, 8]", "uint8[8, 8]"}));
  EXPECT_THROW(model.run(Tensor(DType::kFloat32, {5000, 1, 8, 8})), LimitError);
  EXPECT_EQ(model.run(image)[0].shape(), (Sizes{1, 10}));
  EXPECT_THROW(Model::load("no such file"), std::filesystem::filesystem_error);
}

TEST(Model, ManyThreadsRunItAtOnce) {
  const Model model = Model::load(kDigits);
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads;
  for (int64_t batch = 1; batch <= 4; ++batch) {
    const Tensor images = random_tensor({batch * 3, 1, 8, 8});
    threads.emplace_back([&, images, want = model.run(images)[0]] {
      for (int i = 0; i < 10; ++i) wrong += is_close(model.run(images)[0], want, 1e-6) ? 0 : 1;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace redpoll::test
