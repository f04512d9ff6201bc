// The one file here that is compiled once, not for each instruction set.
#include "backends/cpu/microkernels/microkernels.hpp"

namespace redpoll::cpu {

namespace portable {
const Kernels& table();
}
namespace avx2 {
const Kernels& table();
}
namespace avx512 {
const Kernels& table();
}
namespace neon {
const Kernels& table();
}

namespace {

// The dot product of bytes is an extension, so each table that uses it serves two instruction sets.
template <const Kernels& (*kTable)()>
const Kernels& without_quads() {
  static const Kernels table = [] {
    Kernels kernels = kTable();
    kernels.multiply_quads = nullptr;
    return kernels;
  }();
  return table;
}

}  // namespace

const Kernels& kernels_for([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::kAvx2) return avx2::table();
  if (isa == Isa::kAvx512) return without_quads<avx512::table>();
  if (isa == Isa::kAvx512Vnni) return avx512::table();
#elif defined(__aarch64__)
  if (isa == Isa::kNeon) return without_quads<neon::table>();
  if (isa == Isa::kNeonDot) return neon::table();
#endif
  return portable::table();
}

bool has_kernel(UnaryKind kind) {
  const bool trigonometric = kind >= UnaryKind::kSin && kind <= UnaryKind::kAtanh && kind != UnaryKind::kTanh;
  return !trigonometric && kind != UnaryKind::kNot && kind != UnaryKind::kSign;
}

bool has_kernel(BinaryKind kind) {
  return kind <= BinaryKind::kMax || kind == BinaryKind::kPRelu || kind >= BinaryKind::kEqual;
}

bool has_kernel(DType dtype) {
  using enum DType;
  return dtype == kFloat32 || dtype == kFloat16 || dtype == kBool || dtype == kInt8 || dtype == kUInt8 ||
         dtype == kInt16 || dtype == kUInt16;
}

}  // namespace redpoll::cpu
