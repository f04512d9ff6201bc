#include "png.hpp"

#include "bytes.hpp"

namespace redpoll::cli {
namespace {

constexpr size_t kSignatureBytes = 8;
constexpr size_t kFullPaletteBytes = 768;

}  // namespace

std::vector<PngChunk> chunks_of(std::string_view png) {
  std::vector<PngChunk> chunks;
  for (uint64_t at = kSignatureBytes; chunks.empty() || chunks.back().type() != "IEND";) {
    const uint64_t end = at + 8 + (at + 4 <= png.size() ? number_at(png, at, 4, true) : 0);
    if (end > png.size()) fail<InputError>("the image cannot be decoded: it is cut short");
    chunks.push_back({png.substr(at + 4, end - at - 4), png.substr(end, 4)});
    at = end + 4;
  }
  return chunks;
}

std::string png_for_decoder(std::string_view png) {
  std::string result(png.substr(0, kSignatureBytes));
  for (const PngChunk& chunk : chunks_of(png)) {
    const std::string_view type = chunk.type();
    const bool holds_pixels = type == "IHDR" || type == "PLTE" || type == "tRNS" || type == "IDAT";
    if (holds_pixels && checksum(chunk.contents) != number_at(chunk.sum, 0, 4, true))
      fail<InputError>("the image cannot be decoded: the checksum of {} is wrong", type);
    if (holds_pixels && chunk.data().empty()) continue;
    std::string data(chunk.data());
    // Colours beyond the palette are black, as in browsers.
    if (type == "PLTE" && data.size() % 3 == 0 && data.size() < kFullPaletteBytes) data.resize(kFullPaletteBytes);
    // stb does not read the checksum.
    result.append(big_endian(data.size())).append(type).append(data).append(4, '\0');
  }
  return result;
}

}  // namespace redpoll::cli
