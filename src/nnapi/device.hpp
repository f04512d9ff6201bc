#pragma once

#include "nnapi/result.hpp"

namespace redpoll::nnapi {

/// Throws unless the list is the one device.
void validate_devices(const ANeuralNetworksDevice* const* devices, uint32_t count);

}  // namespace redpoll::nnapi
