// From the options that say where a model runs to its backend.
#pragma once

#include <redpoll/device.hpp>

#include "base/processor.hpp"
#include "runtime/backend.hpp"

namespace redpoll {

/// Throws InputError if there is no such device or precision, and UnsupportedError if this machine lacks it.
std::shared_ptr<const Backend> make_backend(std::string_view device, Precision precision, Isa isa, int threads,
                                            const MemoryBudget& memory);

/// Why the device "gpu" cannot be had, or nothing if it can.
std::string why_no_gpu();

}  // namespace redpoll
