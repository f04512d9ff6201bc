#include "base/processor.hpp"

#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>
#endif

#include "base/error.hpp"
#include "base/os/machine.hpp"

namespace redpoll {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // MXCSR: flush to zero, denormals are zero.
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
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
  constexpr std::array<std::string_view, kIsas.size()> kNames{"portable", "neon",   "neon_dot",   "neon_i8mm",
                                                              "avx2",     "avx512", "avx512_vnni"};
  return kNames.at(static_cast<size_t>(isa));
}

bool can_run(Isa isa) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (isa == Isa::kAvx2) return avx2;
  if (isa == Isa::kAvx512Vnni) return can_run(Isa::kAvx512) && __builtin_cpu_supports("avx512vnni");
  if (isa == Isa::kAvx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  }
#elif defined(__aarch64__)
  if (isa == Isa::kNeon) return true;
  if (isa == Isa::kNeonDot) return arm_features().dot_product;
  if (isa == Isa::kNeonI8mm) return arm_features().dot_product && arm_features().matrix_product;
#endif
  return isa == Isa::kPortable;
}

bool multiplies_bfloats([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  return isa == Isa::kAvx512Vnni && __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__)
  return (isa == Isa::kNeonDot || isa == Isa::kNeonI8mm) && arm_features().bfloat16;
#else
  return false;
#endif
}

bool has_separate_adders() {
#if defined(__x86_64__)
  // Zen 3 is the first of AMD's in which a multiply-add leaves both adders free, and the first with VAES.
  unsigned words[4]{};
  __get_cpuid_count(7, 0, &words[0], &words[1], &words[2], &words[3]);
  return __builtin_cpu_is("amd") && (words[2] & bit_VAES) != 0;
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
  fail<InputError>("REDPOLL_ISA is '{}', but must be portable, neon, neon_dot, neon_i8mm, avx2, avx512 or avx512_vnni",
                   cap);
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
