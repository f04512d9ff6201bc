#pragma once

#include "import/mnn/operation.hpp"

namespace redpoll::mnn {

/// The name by which the caller can supply an Extra or a Plugin. Empty for any other operator.
std::string custom_name(const fb::Op& op);

/// For an operator that the caller supplies.
Lowering read_custom(Operation& n);

}  // namespace redpoll::mnn
