// Image files, as libvips decodes them.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace redpoll::cli {

/// JPEG, PNG, WebP, BMP, GIF or TIFF. The library knows formats that are programs too, and is never shown those.
bool is_image(std::string_view bytes);

/// The first frame, upright as a viewer shows it. The methods throw InputError, and the bytes must outlive it.
class Image {
 public:
  explicit Image(std::string_view bytes);

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }

  /// Levels from 0 to 255, in grey, RGB or RGBA. Without alpha, what is transparent is white.
  std::vector<float> row(int64_t index, int64_t channels) const;

 private:
  std::shared_ptr<void> image_;
  std::shared_ptr<void> region_;
  int height_;
  int width_;
  int bands_;
  bool has_16_bits_;
  bool is_cmyk_;
};

}  // namespace redpoll::cli
