#include "base/processor.hpp"

#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>
#include <vector>
#endif

#include "base/error.hpp"
#include "base/os/machine.hpp"

namespace redpoll {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // MXCSR: flush to zero, denormals are zero.
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }

X86Features read_x86_features() {
  struct Leaf {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  };
  const auto cpuid = [](unsigned number, unsigned part) {
    Leaf leaf;
    __get_cpuid_count(number, part, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
  };
  const Leaf extended = cpuid(7, 0);
  X86Features features{cpuid(0, 0).ebx == signature_AMD_ebx, cpuid(1, 0).ecx, extended.ebx, extended.ecx,
                       extended.eax >= 1 ? cpuid(7, 1).eax : 0};
  if ((features.leaf1_ecx & bit_OSXSAVE) != 0) asm volatile("xgetbv" : "=a"(features.xcr0) : "c"(0) : "edx");
  return features;
}

// In a virtual machine, each question takes microseconds.
const X86Features& x86_features() {
  static const X86Features features = read_x86_features();
  return features;
}
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;  // FPCR: flush to zero.
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t float_mode() { return 0; }
void set_float_mode(uint64_t) {}
#endif

}  // namespace

std::string_view name_of(Isa isa) {
  constexpr std::array<std::string_view, kIsas.size()> kNames{"portable",  "wasm", "neon",   "neon_dot",
                                                              "neon_i8mm", "avx2", "avx512", "avx512_vnni"};
  return kNames.at(static_cast<size_t>(isa));
}

bool X86Features::can_run(Isa isa) const {
  // Compilers take whatever these imply, so each is checked: a virtual machine can hide any one of them.
  constexpr std::uint32_t kSsse3 = 1U << 9, kFma = 1U << 12, kSse41 = 1U << 19, kSse42 = 1U << 20, kPopcnt = 1U << 23,
                          kAvx = 1U << 28, kF16c = 1U << 29;
  constexpr std::uint32_t kBmi1 = 1U << 3, kAvx2 = 1U << 5, kBmi2 = 1U << 8;
  constexpr std::uint32_t kAvx512F = 1U << 16, kAvx512Dq = 1U << 17, kAvx512Bw = 1U << 30, kAvx512Vl = 1U << 31;
  constexpr std::uint32_t kAvx512Vnni = 1U << 11;
  constexpr std::uint32_t kYmmState = 0x06, kZmmState = 0xE0;
  const auto has = [](std::uint32_t word, std::uint32_t bits) { return (word & bits) == bits; };
  const bool avx2 = has(leaf1_ecx, kSsse3 | kFma | kSse41 | kSse42 | kPopcnt | kAvx | kF16c) &&
                    has(leaf7_ebx, kBmi1 | kAvx2 | kBmi2) && has(xcr0, kYmmState);
  const bool avx512 = avx2 && has(leaf7_ebx, kAvx512F | kAvx512Dq | kAvx512Bw | kAvx512Vl) && has(xcr0, kZmmState);
  if (isa == Isa::kAvx2) return avx2;
  if (isa == Isa::kAvx512) return avx512;
  if (isa == Isa::kAvx512Vnni) return avx512 && has(leaf7_ecx, kAvx512Vnni);
  return isa == Isa::kPortable;
}

bool can_run(Isa isa) {
#if defined(__x86_64__)
  return x86_features().can_run(isa);
#else
#if defined(__aarch64__)
  if (isa == Isa::kNeon) return true;
  if (isa == Isa::kNeonDot) return arm_features().dot_product;
  if (isa == Isa::kNeonI8mm) return arm_features().dot_product && arm_features().matrix_product;
#elif defined(__wasm__)
  if (isa == Isa::kWasm) return true;
#endif
  return isa == Isa::kPortable;
#endif
}

bool multiplies_bfloats([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  constexpr std::uint32_t kAvx512Bf16 = 1U << 5;
  return isa == Isa::kAvx512Vnni && (x86_features().leaf7_1_eax & kAvx512Bf16) != 0;
#elif defined(__aarch64__)
  return (isa == Isa::kNeonDot || isa == Isa::kNeonI8mm) && arm_features().bfloat16;
#else
  return false;
#endif
}

bool has_separate_adders() {
#if defined(__x86_64__)
  // Zen 3 is the first of AMD's in which a multiply-add leaves both adders free, and the first with VAES.
  constexpr std::uint32_t kVaes = 1U << 9;
  return x86_features().is_amd && (x86_features().leaf7_ecx & kVaes) != 0;
#else
  return false;
#endif
}

Isa choose_isa() {
  const char* variable = std::getenv("REDPOLL_ISA");
  const std::string_view cap = variable == nullptr || *variable == '\0' ? name_of(kIsas.back()) : variable;
  Isa best = Isa::kPortable;
  for (const Isa isa : kIsas) {
    if (can_run(isa)) best = isa;
    if (name_of(isa) == cap) return best;
  }
  std::vector<std::string> names;
  for (const Isa isa : kIsas) names.emplace_back(name_of(isa));
  fail<InputError>("REDPOLL_ISA is '{}', but must be one of {}", cap, join(names));
}

void relax_core() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

FlushDenormals::FlushDenormals() : saved_mode_(float_mode()) { set_float_mode(saved_mode_ | kFlushBits); }
FlushDenormals::~FlushDenormals() { set_float_mode(saved_mode_); }

}  // namespace redpoll
