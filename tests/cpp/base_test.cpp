// Number formats, memory and instruction sets.
#include <cmath>

#include "base/small_float.hpp"
#include "harness.hpp"

namespace redpoll::test {
namespace {

TEST(Strings, AreCopiedIntoTheirTensor) {
  std::string word("a\0b", 3);
  const Tensor tensor = Tensor::from_strings(std::array<std::string_view, 2>{word, ""}, {2, 1});
  word = "gone";
  EXPECT_EQ(tensor.strings(), (std::vector<std::string_view>{{"a\0b", 3}, ""}));
  EXPECT_EQ(Tensor(DType::kString, {2}).strings(), std::vector<std::string_view>(2));
  EXPECT_THROW(Tensor::from_strings({}, {1}), InputError);
  EXPECT_THROW(Tensor().strings(), InputError);
}

TEST(SmallFloat, EveryCodeSurvivesARoundTrip) {
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (!is_float(dtype) || bits_of(dtype) > 16) continue;
    for (std::uint32_t code = 0; code < 1U << bits_of(dtype); ++code) {
      const double value = decode_small_float(dtype, code);
      ASSERT_TRUE(std::isnan(value) || encode_small_float(dtype, value, false) == code)
          << name_of(dtype) << " " << code;
    }
  }
}

TEST(SmallFloat, RoundsTiesToEvenAndOverflowsAsAsked) {
  const auto round_trip = [](DType dtype, double x, bool saturate) {
    return decode_small_float(dtype, encode_small_float(dtype, x, saturate));
  };
  EXPECT_EQ(round_trip(DType::kFloat16, 2049, false), 2048);
  EXPECT_EQ(round_trip(DType::kFloat16, 2051, false), 2052);
  EXPECT_EQ(round_trip(DType::kFloat16, 65520, false), INFINITY);
  EXPECT_EQ(round_trip(DType::kFloat8E4M3FN, 1000, true), 448);
  EXPECT_TRUE(std::isnan(round_trip(DType::kFloat8E4M3FN, 1000, false)));
}

TEST(MemoryBudget, RefundsWhatIsFreedOrHandedOver) {
  const MemoryBudget memory(1000);
  const Tensor kept = memory.tensor(DType::kUInt8, {600});
  EXPECT_THROW(memory.allocate(600), LimitError);
  MemoryBudget::hand_over(kept);
  EXPECT_NE(memory.allocate(1000), nullptr);
  EXPECT_EQ(memory.available(), 1000);
  EXPECT_THROW(memory.tensor(DType::kFloat32, {int64_t{1} << 40, int64_t{1} << 40}), LimitError);
}

TEST(Isa, TheEnvironmentCapsTheChoice) {
  for (const Isa isa : runnable_isas()) {
    setenv("REDPOLL_ISA", std::string(name_of(isa)).c_str(), 1);
    EXPECT_EQ(choose_isa(), isa);
  }
  setenv("REDPOLL_ISA", "mmx", 1);
  EXPECT_THROW(choose_isa(), InputError);
  unsetenv("REDPOLL_ISA");
  EXPECT_EQ(choose_isa(), runnable_isas().back());
}

}  // namespace
}  // namespace redpoll::test
