#pragma once

#include <string_view>

namespace redpoll {

/// Throws a ModelError that says what the bytes are and what to do, if they are known to be something else than a model
/// that Redpoll runs. It passes every valid ONNX and MNN file, though those formats have no mark of their own.
void refuse_lookalikes(std::string_view bytes);

}  // namespace redpoll
