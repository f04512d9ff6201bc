#pragma once

#include "import/outline.hpp"

namespace redpoll::tflite {

inline bool recognises(std::string_view bytes) { return bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3"; }

ImportedModel import_model(const ModelSource& source);
Metadata read_metadata(const ModelSource& source);
Outline read_outline(const ModelSource& source);
std::vector<std::string> known_operators();

}  // namespace redpoll::tflite
