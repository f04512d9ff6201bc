#pragma once

#include "import/outline.hpp"

namespace redpoll::gguf {

struct Header;

inline bool recognises(std::string_view bytes) { return bytes.starts_with("GGUF"); }

ImportedModel import_model(const ModelSource& source);
Metadata metadata_of(const Header& header);
Metadata read_metadata(const ModelSource& source);
Outline read_outline(const ModelSource& source);

}  // namespace redpoll::gguf
