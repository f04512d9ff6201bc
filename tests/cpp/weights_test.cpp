// Each weight format against the plain evaluation, and which weights stay as they are stored.
#include <cmath>

#include "backends/cpu/cpu_backend.hpp"
#include "harness.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/expert_matmul.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::test {
namespace {

struct Blocks {
  DType dtype;
  int64_t block;
  DType scale_type = DType::kFloat32;
  std::optional<DType> zero_type;
};

// [n, k]
Value* quantized_rows(Builder& b, const Blocks& form, int64_t n, int64_t k) {
  const Sizes blocks{n, div_up(k, form.block)};
  Value* zeros = form.zero_type ? b.constant(random_tensor(blocks, 3, *form.zero_type)) : nullptr;
  return dequantize_blocks(b, b.constant(random_tensor({n, k}, 1, form.dtype)),
                           b.constant(random_tensor(blocks, 2, form.scale_type)), zeros, 1, form.block);
}

Value* times_rows(Builder& b, Value* x, Value* rows) { return matmul(b, x, transpose_matrices(b, rows)); }

class WeightFormats : public Seeded {
 protected:
  Blocks any_blocks(int64_t k) {
    const auto dtype = static_cast<DType>(
        any({int(DType::kInt4), int(DType::kUInt4), int(DType::kInt8), int(DType::kUInt8), int(DType::kInt2)}));
    const int64_t zeros = any({0, 1, 2});
    return {dtype, any({16, 32, 32, 48, 128, k}), any({0, 1}) == 0 ? DType::kFloat16 : DType::kFloat32,
            zeros == 0 ? std::nullopt : std::optional(zeros == 1 ? dtype : DType::kFloat32)};
  }
};

TEST_F(WeightFormats, HalvesInEitherOrientation) {
  for (int trial = 0; trial < 16; ++trial) {
    const int64_t m = any({1, 2, 3, 4, 5, 13});
    const int64_t k = any({131, 192, 547});
    const int64_t n = any({33, 64, 71});
    const DType dtype = trial % 2 == 0 ? DType::kFloat16 : DType::kBFloat16;
    const bool is_transposed = trial % 4 < 2;
    const Function function = [=](Builder& b, const Values& x) {
      Value* w =
          cast(b, b.constant(random_tensor(is_transposed ? Sizes{n, k} : Sizes{k, n}, 1, dtype)), DType::kFloat32);
      return relu(
          b,
          add(b, add(b, matmul(b, x[0], is_transposed ? transpose_matrices(b, w) : w), b.constant(random_tensor({n}))),
              x[1]));
    };
    const Tensors inputs{random({m, k}), random({m, n})};
    SCOPED_TRACE(text("{} by {} by {}", m, k, n));
    expect_matches_plain(function, inputs, 2e-5, {"FusedMatMul"});
    EXPECT_EQ(Compiled(function, inputs, Isa::kPortable).method(inputs), trial % 2 == 0 ? "f16" : "bf16");
  }
}

TEST_F(WeightFormats, BlocksTimesFloats) {
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t m = any({1, 2, 3, 4, 5, 13});
    const int64_t k = any({131, 192, 549});
    const int64_t n = any({33, 64, 71});
    const Blocks form = any_blocks(k);
    const Function function = [=](Builder& b, const Values& x) {
      return add(b, times_rows(b, x[0], quantized_rows(b, form, n, k)), x[1]);
    };
    SCOPED_TRACE(text("{} by {} by {}, {} in blocks of {}", m, k, n, name_of(form.dtype), form.block));
    expect_matches_plain(function, {random({m, k}), random({m, n})}, 2e-5, {"FusedMatMul"});
  }
}

TEST_F(WeightFormats, BlocksTimesInt8) {
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t m = any({1, 2, 3, 4, 7, 13});
    const int64_t k = any({5, 16, 33, 64, 131, 549});
    const int64_t n = any({1, 7, 33, 64, 71});
    const Blocks form = any_blocks(k);
    const Function function = [=](Builder& b, const Values& x) {
      Value* w = quantized_rows(b, form, n, k);
      return relu(b, add(b, times_rows(b, round_for(b, x[0], w), w), x[1]));
    };
    SCOPED_TRACE(text("{} by {} by {}, {} in blocks of {}", m, k, n, name_of(form.dtype), form.block));
    expect_matches_plain(function, {random({2, m, k}), random({2, m, n})}, 1e-4, {"QuantizeGroups", "FusedMatMul"});
  }
}

TEST_F(WeightFormats, ExpertsInBlocks) {
  for (int trial = 0; trial < 16; ++trial) {
    const int64_t k = any({131, 192, 549});
    const int64_t n = any({9, 64, 71});
    const Blocks form = any_blocks(k);
    const bool is_rounded = trial % 2 == 0;
    const Function function = [=](Builder& b, const Values& x) {
      Value* w = quantized_rows(b, form, 4 * n, k);
      return expert_matmul(b, is_rounded ? round_for(b, x[0], w) : x[0], w, x[1], 4);
    };
    SCOPED_TRACE(text("{} by {}, {} in blocks of {}", k, n, name_of(form.dtype), form.block));
    const Tensors inputs{random({9, k}), integers({9}, {0, 0, 0, 0, 0, 3, 3, 1, 0})};
    std::vector<std::string> steps{"ExpertMatMul"};
    if (is_rounded) steps.insert(steps.begin(), "QuantizeGroups");
    expect_matches_plain(function, inputs, 1e-4, steps);
  }
}

// The portable microkernels imitate the instruction.
TEST(Weights, HalvesTakeBFloat16WhenItIsAskedFor) {
  const Function function = [](Builder& b, const Values& x) {
    return times_rows(b, x[0], cast(b, b.constant(random_tensor({70, 64}, 1, DType::kFloat16)), DType::kFloat32));
  };
  const Tensors inputs{random_tensor({3, 64})};
  const Compiled rounded(function, inputs, Isa::kPortable, {}, 1, true);
  EXPECT_EQ(rounded.method(inputs), "bfloat16");
  EXPECT_TRUE(is_close(rounded(inputs), evaluate(function, inputs), 2e-2));
}

TEST(Weights, TheLargestCodesDoNotSaturate) {
  for (const DType dtype : {DType::kUInt4, DType::kUInt8, DType::kInt8}) {
    const double extreme = dtype == DType::kInt8 ? -128 : static_cast<double>(highest_integer(dtype));
    const Function function = [=](Builder& b, const Values& x) {
      Value* w = dequantize_blocks(b, filled(b, dtype, {3, 64}, extreme), b.scalar(DType::kFloat32, 1), nullptr, 1, 32);
      return times_rows(b, round_for(b, x[0], w), w);
    };
    for (const double sign : {-1, 1}) {
      const Tensors inputs{floats({1, 64}, std::vector(64, 127 * sign))};
      expect_matches_plain(function, inputs, 0);
      EXPECT_EQ(values_of(evaluate(function, inputs))[0], 64 * 127 * sign * extreme);
    }
  }
}

TEST(Weights, ARowThatIsNotFiniteSpoilsOnlyItself) {
  const Function function = [](Builder& b, const Values& x) {
    Value* w = quantized_rows(b, {DType::kInt8, 32}, 9, 64);
    return times_rows(b, round_for(b, x[0], w), w);
  };
  Tensor x = random_tensor({4, 64});
  x.values<float>()[3] = NAN;
  x.values<float>()[64 + 40] = INFINITY;
  std::fill_n(x.values<float>().begin() + 128, 64, 0.0F);
  expect_matches_plain(function, {x}, 1e-4);
  const std::vector<double> y = values_of(evaluate(function, {x}));
  EXPECT_TRUE(std::isnan(y[0]) && std::isnan(y[9]) && y[18] == 0 && std::isfinite(y[27]));
}

TEST(Weights, ProductsOfOneOperandShareItsInt8Form) {
  const Function function = [](Builder& b, const Values& x) {
    const auto project = [&](int64_t block) {
      Value* w = quantized_rows(b, {DType::kInt4, block}, 40, 128);
      return times_rows(b, round_for(b, x[0], w), w);
    };
    return mul(b, unary(b, UnaryKind::kSilu, project(32)), project(64));
  };
  expect_matches_plain(function, {random_tensor({3, 128})}, 1e-4, {"QuantizeGroups", "FusedMatMul", "FusedMatMul"});
}

TEST(Weights, AScaleForEachColumnKeepsBytes) {
  const Function function = [](Builder& b, const Values& x) {
    return matmul(b, x[0],
                  dequantize(b, b.constant(random_tensor({90, 50}, 1, DType::kUInt8)),
                             {b.constant(random_tensor({50}, 2)), b.constant(random_tensor({50}, 3, DType::kUInt8))}));
  };
  const Tensors inputs{random_tensor({3, 90})};
  expect_matches_plain(function, inputs, 2e-5, {"FusedMatMul"});
  EXPECT_EQ(Compiled(function, inputs, Isa::kPortable).method(inputs), "q8");
}

TEST(Weights, SmallOnesAndOddBlocksAndThoseOfConvolutionsAreExpanded) {
  const auto method = [](int64_t block, int64_t n) {
    const Function function = [=](Builder& b, const Values& x) {
      return times_rows(b, x[0], quantized_rows(b, {DType::kInt4, block}, n, 64));
    };
    const Tensors inputs{random_tensor({2, 64})};
    expect_matches_plain(function, inputs, 2e-5, {"FusedMatMul"});
    return Compiled(function, inputs, Isa::kPortable).method(inputs);
  };
  EXPECT_EQ(method(32, 64), "product");
  EXPECT_EQ(method(32, 65), "q4");
  EXPECT_EQ(method(8, 65), "product");
  const Function convolution = [](Builder& b, const Values& x) {
    return conv(b, x[0], unsqueeze(b, quantized_rows(b, {DType::kInt4, 32}, 70, 64), {1}), nullptr, Window({1}));
  };
  expect_matches_plain(convolution, {random_tensor({1, 5, 64})}, 2e-5, {"FusedConv"});
}

Value* table_of(Builder& b, DType dtype, const Tensor& stored) {
  if (is_float(dtype)) return cast(b, b.constant(stored), DType::kFloat32);
  return dequantize_blocks(b, b.constant(stored), b.constant(random_tensor({stored.shape()[0], 1}, 2)), nullptr, 1, 32);
}

TEST(Weights, ATiedTableIsStoredOnce) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kInt8, DType::kInt4}) {
    SCOPED_TRACE(name_of(dtype));
    const Tensor stored = random_tensor({1003, 96}, 1, dtype);
    const Function function = [&](Builder& b, const Values& x) {
      Value* table = table_of(b, dtype, stored);
      return times_rows(b, gather(b, table, x[0], 0), dtype == DType::kFloat32 ? table : table_of(b, dtype, stored));
    };
    const Tensors indices{integers({2, 2}, {0, 1002, -1, 517})};
    expect_matches_plain(function, indices, 2e-5, {"Gather", "FusedMatMul"});
    const Compiled compiled(function, indices, runnable_isas().back());
    EXPECT_TRUE(mentions(error_of<InputError>([&] {
                           compiled({integers({2, 2}, {0, 1003, 0, 0})});
                         }),
                         {"1003", "out of range"}));

    const MemoryBudget memory(0);
    const int64_t before = memory.available();
    Graph graph;
    Builder b(graph, memory);
    b.set_origin(std::make_shared<Origin>());
    graph.add_output(function(b, {graph.add_input(Type::tensor(DType::kInt64, Shape{2, 2}))}));
    const Plan plan(graph, {memory, std::make_shared<cpu::CpuBackend>(runnable_isas().back(), Threads(1), memory)});
    const double bits_per_weight =
        8.0 * static_cast<double>(before - memory.available()) / static_cast<double>(stored.size());
    EXPECT_LT(bits_per_weight, bits_of(dtype) * 1.03 + 1.1);  // With the padding of the last panel, and the scales.
    for (const Program::Slot& slot : plan.program().slots) EXPECT_LT(slot.constant.size(), 1000U);
  }
}

TEST(Weights, OnlyTheRowsThatAreLookedUpAreDecoded) {
  for (const DType dtype : {DType::kBFloat16, DType::kInt4}) {
    const Function function = [&](Builder& b, const Values& x) {
      return gather(b, table_of(b, dtype, random_tensor({99, 70}, 1, dtype)), x[0], 0);
    };
    const Tensors indices{integers({1, 3}, {98, 0, -2})};
    expect_matches_plain(function, indices, 1e-6);
    const std::vector<std::string> steps = Compiled(function, indices, Isa::kPortable).steps();
    EXPECT_TRUE(steps.front() == "Gather" && steps.back() != "Gather") << join(steps);
  }
}

TEST(Weights, CodesMeanWhatTheFormatsSay) {
  const Function packed = [](Builder& b, const Values& x) { return decompress(b, {x[0], 4, 3, 2, x[1]}); };
  EXPECT_EQ(values_of(Compiled(packed, {tensor_of(DType::kUInt8, {1, 2}, {0xF1, 0x0A}), floats({2}, {1, 10})},
                               std::nullopt)({tensor_of(DType::kUInt8, {1, 2}, {0xF1, 0x0A}), floats({2}, {1, 10})})),
            (std::vector<double>{-7, 7, 20}));
  const Function signed_codes = [](Builder& b, const Values& x) {
    return dequantize_blocks(b, b.constant(tensor_of(DType::kInt2, {3, 1}, {-2, 1, -1})), x[0],
                             b.scalar(DType::kInt2, 1), 0, 2);
  };
  const Tensors scales{floats({2, 1}, {1, 10})};
  EXPECT_EQ(values_of(Compiled(signed_codes, scales, std::nullopt)(scales)), (std::vector<double>{-3, 0, -20}));
}

}  // namespace
}  // namespace redpoll::test
