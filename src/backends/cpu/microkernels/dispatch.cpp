// The one file here that is compiled once, not for each instruction set.
#include "backends/cpu/microkernels/microkernels.hpp"

namespace redpoll::cpu {

namespace portable {
const Microkernels& table();
}
namespace avx2 {
const Microkernels& table();
}
namespace avx512 {
const Microkernels& table();
void gemm_s16_vnni(const Panel& panel, const Requantization& requantization);
}  // namespace avx512
namespace neon {
const Microkernels& table();
}
namespace wasm {
const Microkernels& table();
}

namespace {

// Dot products of bytes are extensions, so one table serves several instruction sets.
template <const Microkernels& (*kTable)(), ByteDot kDot>
const Microkernels& with() {
  static const Microkernels table = [] {
    Microkernels ukernels = kTable();
    ukernels.byte_dot = kDot;
    if (kDot == ByteDot::kNone) {
      ukernels.gemm_u8s8 = nullptr;
      ukernels.depthwise_u8s8 = nullptr;
    }
#if defined(__x86_64__)
    if (kDot != ByteDot::kNone) ukernels.gemm_s16 = avx512::gemm_s16_vnni;
#endif
    return ukernels;
  }();
  return table;
}

}  // namespace

const Microkernels& microkernels_for([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::kAvx2) return avx2::table();
  if (isa == Isa::kAvx512) return with<avx512::table, ByteDot::kNone>();
  if (isa == Isa::kAvx512Vnni) return with<avx512::table, ByteDot::kDot>();
#elif defined(__aarch64__)
  if (isa == Isa::kNeon) return with<neon::table, ByteDot::kNone>();
  if (isa == Isa::kNeonDot) return with<neon::table, ByteDot::kDot>();
  if (isa == Isa::kNeonI8mm) return with<neon::table, ByteDot::kMatrix>();
#elif defined(__wasm__)
  if (isa == Isa::kWasm) return wasm::table();
#endif
  return portable::table();
}

bool fits_float32(DType dtype) {
  using enum DType;
  return dtype == kFloat32 || dtype == kFloat16 || dtype == kBool || dtype == kInt8 || dtype == kUInt8 ||
         dtype == kInt16 || dtype == kUInt16;
}

}  // namespace redpoll::cpu
