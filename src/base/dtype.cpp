#include "base/dtype.hpp"

#include <array>

namespace redpoll {
namespace {

enum class Family { kFloat, kSigned, kUnsigned, kBool, kString };

struct Facts {
  std::string_view name;
  int bits;
  Family family;
};

// In the order of DType.
constexpr std::array<Facts, kDTypeCount> kFacts{{
    {"float32", 32, Family::kFloat},
    {"float64", 64, Family::kFloat},
    {"float16", 16, Family::kFloat},
    {"bfloat16", 16, Family::kFloat},
    {"int8", 8, Family::kSigned},
    {"int16", 16, Family::kSigned},
    {"int32", 32, Family::kSigned},
    {"int64", 64, Family::kSigned},
    {"uint8", 8, Family::kUnsigned},
    {"uint16", 16, Family::kUnsigned},
    {"uint32", 32, Family::kUnsigned},
    {"uint64", 64, Family::kUnsigned},
    {"bool", 1, Family::kBool},
    {"int4", 4, Family::kSigned},
    {"uint4", 4, Family::kUnsigned},
    {"int2", 2, Family::kSigned},
    {"uint2", 2, Family::kUnsigned},
    {"float8_e4m3fn", 8, Family::kFloat},
    {"float8_e4m3fnuz", 8, Family::kFloat},
    {"float8_e5m2", 8, Family::kFloat},
    {"float8_e5m2fnuz", 8, Family::kFloat},
    {"float8_e8m0fnu", 8, Family::kFloat},
    {"float4_e2m1fn", 4, Family::kFloat},
    {"string", 64, Family::kString},
}};

const Facts& facts(DType dtype) { return kFacts.at(static_cast<size_t>(dtype)); }

}  // namespace

std::string_view name_of(DType dtype) { return facts(dtype).name; }
size_t size_of(DType dtype) { return (facts(dtype).bits + 7) / 8; }
int bits_of(DType dtype) { return facts(dtype).bits; }
bool is_float(DType dtype) { return facts(dtype).family == Family::kFloat; }
bool is_signed_integer(DType dtype) { return facts(dtype).family == Family::kSigned; }
bool is_unsigned_integer(DType dtype) { return facts(dtype).family == Family::kUnsigned; }

int64_t lowest_integer(DType dtype) {
  return is_signed_integer(dtype) ? -static_cast<int64_t>(highest_integer(dtype)) - 1 : 0;
}

uint64_t highest_integer(DType dtype) {
  return ~uint64_t{0} >> (64 - bits_of(dtype) + (is_signed_integer(dtype) ? 1 : 0));
}

}  // namespace redpoll
