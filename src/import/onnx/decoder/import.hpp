#pragma once

#include "import/onnx/proto.hpp"

namespace redpoll::onnx {

/// Builds `result`'s graph in the form of DecoderInputs, and fills in its DecoderInfo. The nodes must be in order.
void import_decoder(GraphProto& graph, const ModelSource& source, ImportedModel& result);

}  // namespace redpoll::onnx
