// What the Python tests of NNAPI cannot do: run on other processors, and under ThreadSanitizer.
#include <android/NeuralNetworks.h>
#include <gtest/gtest.h>

#include <thread>

namespace redpoll::test {
namespace {

using Indices = std::vector<uint32_t>;

template <class T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

void ok(int code) { EXPECT_EQ(code, ANEURALNETWORKS_NO_ERROR); }

class Nnapi : public testing::Test {
 protected:
  Nnapi() {
    ANeuralNetworksModel* created = nullptr;
    ok(ANeuralNetworksModel_create(&created));
    model_.reset(created);
  }

  uint32_t operand(int32_t code, const Indices& shape = {}, float scale = 0, int32_t zero = 0) {
    const ANeuralNetworksOperandType type{code, static_cast<uint32_t>(shape.size()), shape.data(), scale, zero};
    ok(ANeuralNetworksModel_addOperand(model_.get(), &type));
    return operands_++;
  }

  template <class T>
  uint32_t with_value(uint32_t index, const std::vector<T>& value) {
    ok(ANeuralNetworksModel_setOperandValue(model_.get(), index, value.data(), value.size() * sizeof(T)));
    return index;
  }

  uint32_t scalar(int32_t value) { return with_value<int32_t>(operand(ANEURALNETWORKS_INT32), {value}); }

  void scale_channels(uint32_t index, const std::vector<float>& scales) {
    const ANeuralNetworksSymmPerChannelQuantParams params{0, static_cast<uint32_t>(scales.size()), scales.data()};
    ok(ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(model_.get(), index, &params));
  }

  // A model of one operation, whose first operand is the input.
  void compile(int32_t operation, const Indices& inputs, uint32_t output) {
    ok(ANeuralNetworksModel_addOperation(model_.get(), operation, inputs.size(), inputs.data(), 1, &output));
    ok(ANeuralNetworksModel_identifyInputsAndOutputs(model_.get(), 1, inputs.data(), 1, &output));
    ok(ANeuralNetworksModel_finish(model_.get()));
    ANeuralNetworksCompilation* created = nullptr;
    ok(ANeuralNetworksCompilation_create(model_.get(), &created));
    compilation_.reset(created);
    ok(ANeuralNetworksCompilation_finish(created));
  }

  template <class T>
  std::vector<T> run(const std::vector<T>& x, size_t results, bool in_background = false) const {
    ANeuralNetworksExecution* execution = nullptr;
    ok(ANeuralNetworksExecution_create(compilation_.get(), &execution));
    const Handle<ANeuralNetworksExecution> owner(execution, ANeuralNetworksExecution_free);
    std::vector<T> y(results);
    ok(ANeuralNetworksExecution_setInput(execution, 0, nullptr, x.data(), x.size() * sizeof(T)));
    ok(ANeuralNetworksExecution_setOutput(execution, 0, nullptr, y.data(), y.size() * sizeof(T)));
    if (in_background) {
      ANeuralNetworksEvent* event = nullptr;
      ok(ANeuralNetworksExecution_startCompute(execution, &event));
      ok(ANeuralNetworksEvent_wait(event));
      ANeuralNetworksEvent_free(event);
    } else {
      ok(ANeuralNetworksExecution_compute(execution));
    }
    return y;
  }

 private:
  Handle<ANeuralNetworksModel> model_{nullptr, ANeuralNetworksModel_free};
  Handle<ANeuralNetworksCompilation> compilation_{nullptr, ANeuralNetworksCompilation_free};
  uint32_t operands_ = 0;
};

TEST_F(Nnapi, SignedBytesWithAScaleForEachFilter) {
  const uint32_t x = operand(ANEURALNETWORKS_TENSOR_QUANT8_ASYMM_SIGNED, {1, 1, 2, 3}, 0.5F, -3);
  const uint32_t filters = operand(ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL, {2, 1, 1, 3});
  scale_channels(filters, {0.25F, 0.5F});
  compile(ANEURALNETWORKS_CONV_2D,
          {x, with_value<int8_t>(filters, {4, -8, 12, -127, 0, 2}),
           with_value<int32_t>(operand(ANEURALNETWORKS_TENSOR_INT32, {2}), {8, -4}),
           scalar(ANEURALNETWORKS_PADDING_VALID), scalar(1), scalar(1), scalar(ANEURALNETWORKS_FUSED_NONE)},
          operand(ANEURALNETWORKS_TENSOR_QUANT8_ASYMM_SIGNED, {1, 1, 2, 2}, 0.5F, -10));
  EXPECT_EQ(run<int8_t>({-3, -13, 1, -128, -3, -3}, 4), (std::vector<int8_t>{24, -8, -128, 127}));
}

TEST_F(Nnapi, UnsignedBytesThroughAProduct) {
  const uint32_t x = operand(ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, {1, 3}, 0.5F, 200);
  const uint32_t weights = operand(ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, {2, 3}, 0.5F, 130);
  compile(ANEURALNETWORKS_FULLY_CONNECTED,
          {x, with_value<uint8_t>(weights, {255, 130, 0, 132, 126, 130}),
           with_value<int32_t>(operand(ANEURALNETWORKS_TENSOR_INT32, {2}, 0.25F), {0, 4}),
           scalar(ANEURALNETWORKS_FUSED_RELU)},
          operand(ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, {1, 2}, 1, 7));
  EXPECT_EQ(run<uint8_t>({204, 255, 198}, 2), (std::vector<uint8_t>{197, 7}));
}

TEST_F(Nnapi, ManyThreadsRunOneCompilationInBothWays) {
  constexpr uint32_t kSize = 1 << 16;
  const uint32_t x = operand(ANEURALNETWORKS_TENSOR_FLOAT32, {kSize});
  compile(ANEURALNETWORKS_MUL, {x, x, scalar(ANEURALNETWORKS_FUSED_NONE)},
          operand(ANEURALNETWORKS_TENSOR_FLOAT32, {kSize}));
  std::vector<std::jthread> threads;
  for (const float value : {2.0F, 3.0F, 4.0F}) {
    threads.emplace_back([this, value] {
      for (const bool in_background : {false, true, true, false})
        EXPECT_EQ(run(std::vector(kSize, value), kSize, in_background), std::vector(kSize, value * value));
    });
  }
}

}  // namespace
}  // namespace redpoll::test
