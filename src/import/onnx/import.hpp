#pragma once

#include "import/import.hpp"

namespace redpoll::onnx {

ImportedModel import_model(const ModelSource& source);

}  // namespace redpoll::onnx
