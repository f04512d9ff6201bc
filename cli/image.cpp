#include "image.hpp"

#include <stb/stb_image.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <memory>

#include "base/memory.hpp"
#include "bytes.hpp"
#include "jpeg.hpp"

namespace redpoll::cli {
namespace {

constexpr float kWhite = 255;

// A few bytes of an image or of a model can ask for any size. The system would grant it, and then end the process.
void check_size(int64_t pixels) {
  constexpr int64_t kBytesPerPixel = 64;  // Four channels, in the forms that are alive at once.
  MemoryBudget(0).check_possible(checked_mul(pixels, kBytesPerPixel));
}

const stbi_uc* start_of(std::string_view bytes) { return reinterpret_cast<const stbi_uc*>(bytes.data()); }
int length_of(std::string_view bytes) { return static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX)); }

// The TIFF structure that holds a camera's notes, or nothing.
std::string_view exif_of(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (is_png(bytes)) {
    for (const PngChunk& chunk : chunks_of(bytes)) {
      if (chunk.type() == "eXIf") return chunk.data();
    }
    return {};
  }
  constexpr uint64_t kStartOfScan = 0xFFDA;
  for (uint64_t at = 2; at + 4 <= bytes.size() && number_at(bytes, at, 2, true) != kStartOfScan;) {
    const std::string_view segment = bytes.substr(at + 4, number_at(bytes, at + 2, 2, true) - 2);
    if (segment.starts_with("Exif\0\0"sv)) return segment.substr(6);
    at += 4 + segment.size();
  }
  return {};
}

// From 1 to 8. Viewers pass over notes that they cannot read, and so does this.
uint64_t orientation_of(std::string_view exif) {
  constexpr uint64_t kOrientationTag = 0x0112;
  const auto number = [&](uint64_t at, size_t size) {
    return at + size <= exif.size() ? number_at(exif, at, size, exif.starts_with("MM")) : 0;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == kOrientationTag && number(entry + 8, 2) <= 8)
      return std::max<uint64_t>(number(entry + 8, 2), 1);
  }
  return 1;
}

std::array<float, 4> levels_of(const std::uint16_t* rgba, int64_t channels) {
  constexpr float kSteps = 257;  // Of 16 bits, in one of 8.
  std::array<float, 4> levels{};
  for (size_t i = 0; i < levels.size(); ++i) levels[i] = static_cast<float>(rgba[i]) / kSteps;
  if (channels == 4) return levels;
  for (size_t i = 0; i < 3; ++i) levels[i] += (kWhite - levels[i]) * (1 - levels[3] / kWhite);
  if (channels == 1) levels[0] = levels[1] + 0.299F * (levels[0] - levels[1]) + 0.114F * (levels[2] - levels[1]);
  return levels;
}

// Resamples the rows' middle `span` to `length` pixels, and makes them the columns.
Image resample_and_transpose(const Image& image, int64_t length, double span) {
  check_size(checked_mul(length, image.height));
  Image result{length, image.height, image.channels};
  const double step = span / static_cast<double>(length);
  const double reach = std::max(step, 1.0);
  for (int64_t i = 0; i < length; ++i) {
    const double centre = (static_cast<double>(image.width) - span) / 2 + (static_cast<double>(i) + 0.5) * step - 0.5;
    const auto first = std::max<int64_t>(std::lround(std::ceil(centre - reach)), 0);
    std::vector<double> weights;
    double total = 0;
    for (int64_t at = first; at < image.width && static_cast<double>(at) < centre + reach; ++at) {
      total += weights.emplace_back(1 - std::abs(static_cast<double>(at) - centre) / reach);
    }
    for (int64_t row = 0; row < image.height; ++row) {
      for (int64_t channel = 0; channel < image.channels; ++channel) {
        double sum = 0;
        for (int64_t tap = 0; tap < std::ssize(weights); ++tap)
          sum += weights[tap] * image.at(row, first + tap, channel);
        result.at(i, row, channel) = static_cast<float>(sum / total);
      }
    }
  }
  return result;
}

}  // namespace

int64_t count_pixels(std::string_view bytes) {
  if (!is_png(bytes)) check_jpeg(bytes);
  int width = 0;
  int height = 0;
  stbi_info_from_memory(start_of(bytes), length_of(bytes), &width, &height, nullptr);
  return int64_t{width} * height;
}

Image read_image(std::string_view bytes, int64_t channels) {
  const std::string png = is_png(bytes) ? png_for_decoder(bytes) : "";
  if (is_png(bytes)) bytes = png;
  check_size(count_pixels(bytes));
  int width = 0;
  int height = 0;
  const std::unique_ptr<std::uint16_t, void (*)(void*)> pixels(
      stbi_load_16_from_memory(start_of(bytes), length_of(bytes), &width, &height, nullptr, 4), stbi_image_free);
  if (!pixels)
    fail<InputError>("the image cannot be decoded: {}",
                     stbi_failure_reason() != nullptr ? stbi_failure_reason() : "it is damaged");

  // Bits, by orientation: whether the stored columns run backwards, and whether the stored rows do.
  constexpr std::array kReversals{0, 1, 3, 2, 0, 2, 3, 1};
  const uint64_t orientation = orientation_of(exif_of(bytes));
  const bool is_turned = orientation > 4;
  const int reversals = kReversals[orientation - 1];
  Image image{is_turned ? width : height, is_turned ? height : width, channels};
  const std::uint16_t* next = pixels.get();
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column, next += 4) {
      const int64_t x = reversals % 2 == 1 ? width - 1 - column : column;
      const int64_t y = reversals / 2 == 1 ? height - 1 - row : row;
      std::copy_n(levels_of(next, channels).begin(), channels, is_turned ? &image.at(x, y, 0) : &image.at(y, x, 0));
    }
  }
  return image;
}

Image resized(const Image& image, int64_t height, int64_t width, bool crop) {
  const auto real = [](int64_t length) { return static_cast<double>(length); };
  const double zoom = std::max(real(height) / real(image.height), real(width) / real(image.width));
  return resample_and_transpose(resample_and_transpose(image, width, crop ? real(width) / zoom : real(image.width)),
                                height, crop ? real(height) / zoom : real(image.height));
}

}  // namespace redpoll::cli
