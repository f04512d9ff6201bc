#pragma once

#include "import/import.hpp"

namespace redpoll::tflite {

bool recognises(std::string_view bytes);
ImportedModel import_model(const ModelSource& source);
std::vector<std::string> known_operators();

}  // namespace redpoll::tflite
