#include "base/wide.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "base/error.hpp"
#include "base/pieces.hpp"
#include "base/small_float.hpp"

namespace redpoll {
namespace {

using std::uint16_t;
using std::uint8_t;

// With a share for the arithmetic that plain evaluations do between reading and writing.
constexpr int64_t kCyclesPerElement = 4;
void count_elements(int64_t count) { count_work(16 + kCyclesPerElement * count); }

bool is_long(int64_t count) { return count > kMaxUncountedCycles / kCyclesPerElement; }

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::isnan(value)) return 0;
    if constexpr (std::is_same_v<To, uint64_t>) {
      if (value >= 0) return value >= 0x1p64 ? ~uint64_t{0} : static_cast<uint64_t>(value);
    }
    if (value >= 0x1p63) return static_cast<To>(kInt64Max);
    return static_cast<To>(value <= -0x1p63 ? kInt64Min : static_cast<int64_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Calls `function` with a zero of the C++ type of `dtype`. Returns false if C++ has no such type.
template <class Function>
bool with_native_type(DType dtype, const Function& function) {
  const auto match = [&](auto... zero) {
    return ((dtype == dtype_of<decltype(zero)>() && (function(zero), true)) || ...);
  };
  return match(float{}, int64_t{}, std::int32_t{}, uint8_t{}, std::int8_t{}, double{}, std::int16_t{}, uint16_t{},
               std::uint32_t{}, uint64_t{});
}

// At -O2 the compiler vectorizes only loops of a fixed length.
template <float (*kDecode)(uint16_t)>
void decode_halves(const uint16_t* halves, float* out, int64_t count) {
  constexpr int64_t kVector = 16;
  count_work(count);
  int64_t i = 0;
  for (; i + kVector <= count; i += kVector) {
    for (int64_t j = 0; j < kVector; ++j) out[i + j] = kDecode(halves[i + j]);
  }
  for (; i < count; ++i) out[i] = kDecode(halves[i]);
}

}  // namespace

template <class Wide>
void widen(DType dtype, const void* source, int64_t first, int64_t stride, int64_t count, Wide* out) {
  if (is_long(count)) {
    widen(dtype, source, first, stride, count / 2, out);
    return widen(dtype, source, first + count / 2 * stride, stride, count - count / 2, out + count / 2);
  }
  count_elements(count);
  const auto read = [&](auto zero, auto decode) {
    const auto* in = static_cast<const decltype(zero)*>(source) + first;
    for (int64_t i = 0; i < count; ++i) out[i] = convert<Wide>(decode(in[i * stride]));
  };
  if (with_native_type(dtype, [&](auto zero) { read(zero, [](auto value) { return value; }); })) return;
  validate(dtype != DType::kString, "expected numbers, but got strings");

  const auto decode_float = [dtype](std::uint32_t bits) { return decode_small_float(dtype, bits); };
  if (dtype == DType::kBool) {
    read(uint8_t{}, [](uint8_t byte) { return byte != 0; });
  } else if (dtype == DType::kFloat16) {
    read(uint16_t{}, [](uint16_t bits) { return decode_float16(bits); });
  } else if (dtype == DType::kBFloat16) {
    read(uint16_t{}, [](uint16_t bits) { return decode_bfloat16(bits); });
  } else if (is_float(dtype)) {
    read(uint8_t{}, decode_float);
  } else {
    const int mask = (1 << bits_of(dtype)) - 1;
    const int sign = -static_cast<int>(lowest_integer(dtype));
    read(uint8_t{}, [=](uint8_t byte) { return ((byte & mask) ^ sign) - sign; });
  }
}

template <class Wide>
void narrow(const Wide* values, int64_t count, DType dtype, void* target, int64_t first) {
  if (is_long(count)) {
    narrow(values, count / 2, dtype, target, first);
    return narrow(values + count / 2, count - count / 2, dtype, target, first + count / 2);
  }
  count_elements(count);
  const auto write = [&](auto zero, auto encode) {
    using Stored = decltype(zero);
    auto* out = static_cast<Stored*>(target) + first;
    for (int64_t i = 0; i < count; ++i) out[i] = convert<Stored>(encode(values[i]));
  };
  if (with_native_type(dtype, [&](auto zero) { write(zero, [](Wide value) { return value; }); })) return;
  validate(dtype != DType::kString, "expected numbers, but got strings");

  const auto encode_float = [dtype](Wide value) { return encode_small_float(dtype, convert<double>(value), false); };
  if (dtype == DType::kBool) {
    write(uint8_t{}, [](Wide value) { return value != 0; });
  } else if (size_of(dtype) == 2) {
    write(uint16_t{}, encode_float);
  } else if (is_float(dtype)) {
    write(uint8_t{}, encode_float);
  } else {
    const int mask = (1 << bits_of(dtype)) - 1;
    write(uint8_t{}, [mask](Wide value) { return convert<int64_t>(value) & mask; });
  }
}

void convert_elements(DType from, const void* source, DType to, void* target, int64_t count) {
  if (from == to) return copy_bytes(target, source, count * static_cast<int64_t>(size_of(from)));
  constexpr int64_t kPiece = 512;
  for (int64_t first = 0; first < count; first += kPiece) {
    const int64_t length = std::min(kPiece, count - first);
    if (is_half(from) && to == DType::kFloat32) {
      // Widening its weights is much of the load time of a float16 model.
      (from == DType::kFloat16 ? decode_halves<decode_float16>
                               : decode_halves<decode_bfloat16>)(static_cast<const uint16_t*>(source) + first,
                                                                 static_cast<float*>(target) + first, length);
      continue;
    }
    with_wide_type(from, [&]<class Wide>(Wide) {
      Wide values[kPiece];
      widen(from, source, first, 1, length, values);
      narrow(values, length, to, target, first);
    });
  }
}

template void widen(DType, const void*, int64_t, int64_t, int64_t, double*);
template void widen(DType, const void*, int64_t, int64_t, int64_t, int64_t*);
template void widen(DType, const void*, int64_t, int64_t, int64_t, uint64_t*);
template void narrow(const double*, int64_t, DType, void*, int64_t);
template void narrow(const int64_t*, int64_t, DType, void*, int64_t);
template void narrow(const uint64_t*, int64_t, DType, void*, int64_t);

}  // namespace redpoll
