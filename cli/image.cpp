#include "image.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "import/import.hpp"
#include "shared_library.hpp"

namespace redpoll::cli {
namespace {

constexpr float kWhite = 255;

/// The part of libvips's C interface that is used here. Its objects are opaque.
struct Vips {
  enum BandFormat : int { kUnsignedChar = 0, kUnsignedShort = 2 };
  enum Interpretation : int { kGrey = 1, kCmyk = 15, kRgb = 22, kRgb16 = 25, kGrey16 = 26 };
  using LogHandler = void(const char* domain, int level, const char* message, void* data);

  Vips() {
    // Warnings would go to standard error, about files that are read all the same.
    set_log_handler([](const char*, int, const char*, void*) {}, nullptr);
    if (init("redpoll") != 0) fail<UnsupportedError>("libvips cannot start: {}", error_buffer());
    cache_set_max(0);  // It would keep the pixels of earlier files.
  }

  SharedLibrary library{"libvips", 42, "images need libvips 8.12 or later, which Debian calls libvips42"};
  int (*init)(const char* program) = library["vips_init"];
  void (*cache_set_max)(int operations) = library["vips_cache_set_max"];
  const char* (*error_buffer)() = library["vips_error_buffer"];
  void (*error_clear)() = library["vips_error_clear"];
  void* (*new_from_buffer)(const void*, size_t, const char* options, ...) = library["vips_image_new_from_buffer"];
  int (*autorot)(void* in, void** out, ...) = library["vips_autorot"];
  int (*get_height)(const void* image) = library["vips_image_get_height"];
  int (*get_width)(const void* image) = library["vips_image_get_width"];
  int (*get_bands)(const void* image) = library["vips_image_get_bands"];
  BandFormat (*get_format)(const void* image) = library["vips_image_get_format"];
  Interpretation (*get_interpretation)(const void* image) = library["vips_image_get_interpretation"];
  void* (*region_new)(void* image) = library["vips_region_new"];
  void* (*region_fetch)(void*, int left, int top, int width, int height, size_t* bytes) = library["vips_region_fetch"];
  LogHandler* (*set_log_handler)(LogHandler*, void* data) = library["g_log_set_default_handler"];
  void (*unref)(void* object) = library["g_object_unref"];
  void (*free)(void* block) = library["g_free"];
};

const Vips& vips() {
  static const Vips kLoaded;
  return kLoaded;
}

// Takes over what a call into libvips returned, which is null after a failure.
std::shared_ptr<void> decoded(void* result, void (*release)(void*)) {
  if (result != nullptr) return {result, release};
  const std::string log = vips().error_buffer();
  vips().error_clear();
  fail<InputError>("the image cannot be decoded: {}", printable(log.substr(0, log.find('\n'))));
}

using Pixel = std::array<float, 4>;

// Colour profiles are ignored, as by the libraries that read images for training.
Pixel rgba_of(const Pixel& bands, int count, bool is_cmyk) {
  const auto lit = [&](float ink) { return (kWhite - ink) * (kWhite - bands[3]) / kWhite; };
  if (is_cmyk) return {lit(bands[0]), lit(bands[1]), lit(bands[2]), kWhite};
  const float alpha = count % 2 == 0 ? bands[count - 1] : kWhite;
  return count < 3 ? Pixel{bands[0], bands[0], bands[0], alpha} : Pixel{bands[0], bands[1], bands[2], alpha};
}

Pixel in_channels(Pixel rgba, int64_t channels) {
  if (channels == 4) return rgba;
  for (size_t i = 0; i < 3; ++i) rgba[i] += (kWhite - rgba[i]) * (1 - rgba[3] / kWhite);
  if (channels == 1) rgba[0] = rgba[1] + 0.299F * (rgba[0] - rgba[1]) + 0.114F * (rgba[2] - rgba[1]);
  return rgba;
}

}  // namespace

bool is_image(std::string_view bytes) {
  using namespace std::string_view_literals;
  constexpr std::array kMarks{"\xFF\xD8"sv, "\x89PNG"sv, "BM"sv, "GIF8"sv, "II*\0"sv, "MM\0*"sv};
  const bool is_webp = bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP";
  return is_webp || std::ranges::any_of(kMarks, [&](std::string_view mark) { return bytes.starts_with(mark); });
}

Image::Image(std::string_view bytes) {
  const Vips& v = vips();
  // Without `memory`, a large image is decoded into a temporary file.
  const auto stored = decoded(v.new_from_buffer(bytes.data(), bytes.size(), "fail_on=error,memory", nullptr), v.unref);
  void* upright = nullptr;
  v.autorot(stored.get(), &upright, nullptr);
  image_ = decoded(upright, v.unref);
  height_ = v.get_height(upright);
  width_ = v.get_width(upright);
  bands_ = v.get_bands(upright);
  has_16_bits_ = v.get_format(upright) == Vips::kUnsignedShort;
  is_cmyk_ = v.get_interpretation(upright) == Vips::kCmyk;

  constexpr std::array kColours{Vips::kGrey, Vips::kGrey16, Vips::kRgb, Vips::kRgb16, Vips::kCmyk};
  if (std::ranges::count(kColours, v.get_interpretation(upright)) == 0 || bands_ > 4 ||
      (!has_16_bits_ && v.get_format(upright) != Vips::kUnsignedChar))
    fail<InputError>("its pixels are not grey, RGB or CMYK in up to 16 bits; save it as a .npy file");
  // A few bytes can ask for any size. The system would grant it, and then end the process.
  MemoryBudget(0).check_possible(checked_mul(int64_t{height_} * width_, int64_t{bands_} * (has_16_bits_ ? 2 : 1)));
  region_ = decoded(v.region_new(upright), v.unref);
}

std::vector<float> Image::row(int64_t index, int64_t channels) const {
  constexpr float kSteps = 257;  // Of 16 bits, in one of 8.
  size_t size = 0;
  const auto stored =
      decoded(vips().region_fetch(region_.get(), 0, static_cast<int>(index), width_, 1, &size), vips().free);
  const auto level = [&](int64_t at) {
    return has_16_bits_ ? static_cast<float>(static_cast<const std::uint16_t*>(stored.get())[at]) / kSteps
                        : static_cast<float>(static_cast<const std::uint8_t*>(stored.get())[at]);
  };
  std::vector<float> levels(width_ * channels);
  for (int64_t column = 0; column < width_; ++column) {
    Pixel bands{};
    for (int band = 0; band < bands_; ++band) bands[band] = level(column * bands_ + band);
    const Pixel pixel = in_channels(rgba_of(bands, bands_, is_cmyk_), channels);
    for (int64_t channel = 0; channel < channels; ++channel) levels[column * channels + channel] = pixel[channel];
  }
  return levels;
}

}  // namespace redpoll::cli
