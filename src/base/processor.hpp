// What the processor can do, whichever system runs on it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace redpoll {

enum class Isa { kPortable, kWasm, kNeon, kNeonDot, kNeonI8mm, kAvx2, kAvx512, kAvx512Vnni };

/// From the least capable to the most.
inline constexpr std::array kIsas{Isa::kPortable, Isa::kWasm, Isa::kNeon,   Isa::kNeonDot,
                                  Isa::kNeonI8mm, Isa::kAvx2, Isa::kAvx512, Isa::kAvx512Vnni};

std::string_view name_of(Isa isa);
bool can_run(Isa isa);

/// What an x86 processor says of itself, by CPUID's leaves and registers.
struct X86Features {
  bool can_run(Isa isa) const;

  bool is_amd = false;
  std::uint32_t leaf1_ecx = 0;
  std::uint32_t leaf7_ebx = 0;
  std::uint32_t leaf7_ecx = 0;
  std::uint32_t leaf7_1_eax = 0;
  std::uint32_t xcr0 = 0;  ///< The registers that the system saves.
};

/// Whether the processor has a dot product of bfloat16, which goes with the sets that have one of bytes.
bool multiplies_bfloats(Isa isa);

/// Whether vectors are added by other units than those that multiply them, so that both can be busy at once.
bool has_separate_adders();

/// The best instruction set that the processor has and REDPOLL_ISA allows. Throws InputError for an unknown name.
Isa choose_isa();

/// Tells the core that this is a spin loop.
void relax_core();

/// While this lives, the thread treats denormal floats as zero: some processors are 100 times slower on them.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t saved_mode_;
};

}  // namespace redpoll
