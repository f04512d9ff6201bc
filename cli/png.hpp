// The chunks of a PNG file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace redpoll::cli {

struct PngChunk {
  std::string_view type() const { return contents.substr(0, 4); }
  std::string_view data() const { return contents.substr(4); }

  std::string_view contents;  ///< The type and the data, which the checksum covers.
  std::string_view sum;
};

inline bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }

/// Up to the closing one. Throws InputError if the file ends before it.
std::vector<PngChunk> chunks_of(std::string_view png);

/// The same image with nothing that stb mishandles. Throws InputError if a chunk that the pixels need is damaged.
std::string png_for_decoder(std::string_view png);

}  // namespace redpoll::cli
