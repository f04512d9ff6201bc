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

TEST(Isa, AnyFeatureThatIsHiddenTakesItsKernelsAway) {
  const auto best_without = [](std::uint32_t X86Features::*word, int bit) {
    X86Features features{false, ~0U, ~0U, ~0U, ~0U, ~0U};
    features.*word &= ~(1U << bit);
    return *std::find_if(kIsas.rbegin(), kIsas.rend(), [&](Isa isa) { return features.can_run(isa); });
  };
  constexpr int kFma = 12, kPopcnt = 23, kAvx = 28, kF16c = 29, kAes = 25;
  for (const int bit : {kFma, kPopcnt, kAvx, kF16c})
    EXPECT_EQ(best_without(&X86Features::leaf1_ecx, bit), Isa::kPortable) << bit;
  EXPECT_EQ(best_without(&X86Features::leaf1_ecx, kAes), Isa::kAvx512Vnni);
  for (const int bit : {3, 5, 8}) EXPECT_EQ(best_without(&X86Features::leaf7_ebx, bit), Isa::kPortable) << bit;
  for (const int bit : {16, 17, 30, 31}) EXPECT_EQ(best_without(&X86Features::leaf7_ebx, bit), Isa::kAvx2) << bit;
  EXPECT_EQ(best_without(&X86Features::leaf7_ecx, 11), Isa::kAvx512);
  EXPECT_EQ(best_without(&X86Features::xcr0, 2), Isa::kPortable);
  EXPECT_EQ(best_without(&X86Features::xcr0, 7), Isa::kAvx2);
}

void cap_isa(const std::string& name) {
#ifdef _WIN32
  _putenv_s("REDPOLL_ISA", name.c_str());
#else
  setenv("REDPOLL_ISA", name.c_str(), 1);
#endif
}

TEST(Isa, TheEnvironmentCapsTheChoice) {
  for (const Isa isa : runnable_isas()) {
    cap_isa(std::string(name_of(isa)));
    EXPECT_EQ(choose_isa(), isa);
  }
  cap_isa("mmx");
  EXPECT_THROW(choose_isa(), InputError);
  cap_isa("");
  EXPECT_EQ(choose_isa(), runnable_isas().back());
}

}  // namespace
}  // namespace redpoll::test
