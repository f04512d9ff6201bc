#pragma once

#include "import/outline.hpp"

namespace redpoll::onnx {

ImportedModel import_model(const ModelSource& source);
Metadata read_metadata(const ModelSource& source);
Outline read_outline(const ModelSource& source);
std::vector<std::string> known_operators();

}  // namespace redpoll::onnx
