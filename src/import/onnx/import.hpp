#pragma once

#include "import/import.hpp"

namespace redpoll::onnx {

ImportedModel import_model(const ModelSource& source);
std::vector<std::string> known_operators();

}  // namespace redpoll::onnx
