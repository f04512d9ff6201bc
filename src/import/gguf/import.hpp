#pragma once

#include "import/outline.hpp"

namespace redpoll::gguf {

inline bool recognises(std::string_view bytes) { return bytes.starts_with("GGUF"); }

ImportedModel import_model(const ModelSource& source);
Metadata read_metadata(const ModelSource& source);
Outline read_outline(const ModelSource& source);

}  // namespace redpoll::gguf
