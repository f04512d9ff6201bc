#pragma once

#include "import/outline.hpp"

namespace redpoll::mnn {

/// The format has no identifier. But a file starts with the offset of its root table, which comes soon after that.
inline bool recognises(std::string_view bytes) {
  constexpr char kMaxHighByte = 15;
  return bytes.size() >= 8 && bytes[0] % 4 == 0 && (bytes[0] != 0 || bytes[1] != 0) && (bytes[1] & 0x80) == 0 &&
         bytes[1] <= kMaxHighByte && bytes[2] == 0 && bytes[3] == 0;
}

ImportedModel import_model(const ModelSource& source);
Metadata read_metadata(const ModelSource& source);
Outline read_outline(const ModelSource& source);
std::vector<std::string> known_operators();

}  // namespace redpoll::mnn
