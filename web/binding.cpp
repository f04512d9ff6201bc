// What a module has besides the engine and its C API.
#include <redpoll/redpoll.h>
#include <redpoll/redpoll.hpp>

#include "api/c_support.hpp"
#include "backends/cpu/microkernels/microkernels.hpp"

// A module never runs without SIMD, so it is spared the download of the scalar kernels.
namespace redpoll::cpu::portable {
const Microkernels& table() { return microkernels_for(Isa::kWasm); }
}  // namespace redpoll::cpu::portable

// What the package needs to know of an input or an output, and the C API does not tell.
extern "C" {

bool redpoll_web_is_sequence(const redpoll_info* info) { return redpoll::c::unwrap(info).is_sequence; }
bool redpoll_web_is_optional(const redpoll_info* info) { return redpoll::c::unwrap(info).is_optional; }

/// For an axis whose extent can vary.
const char* redpoll_web_extent_name(const redpoll_info* info, int axis) {
  return std::get<std::string>(redpoll::c::unwrap(info).shape.value().at(axis)).c_str();
}
}
