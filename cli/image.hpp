// JPEG and PNG files.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "png.hpp"

namespace redpoll::cli {

/// Rows of pixels, with levels from 0 to 255.
struct Image {
  float& at(int64_t row, int64_t column, int64_t channel) {
    return levels[(row * width + column) * channels + channel];
  }
  float at(int64_t row, int64_t column, int64_t channel) const {
    return levels[(row * width + column) * channels + channel];
  }

  int64_t height;
  int64_t width;
  int64_t channels;
  std::vector<float> levels = std::vector<float>(height * width * channels);
};

inline bool is_image(std::string_view bytes) { return bytes.starts_with("\xFF\xD8") || is_png(bytes); }

/// As the header says, or 0 if it cannot be read. Throws InputError.
int64_t count_pixels(std::string_view bytes);

/// Upright as a viewer shows it, in grey, RGB or RGBA. Without alpha, what is transparent is white. Throws InputError.
Image read_image(std::string_view bytes, int64_t channels);

/// Bilinear, averaging when it shrinks. With `crop`, the proportions stay and the middle is kept.
Image resized(const Image& image, int64_t height, int64_t width, bool crop);

}  // namespace redpoll::cli
