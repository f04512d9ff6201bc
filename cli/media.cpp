#include "media.hpp"

#include <cmath>

#include "api/session.hpp"
#include "base/error.hpp"
#include "base/tensor_ref.hpp"
#include "ir/usual_size.hpp"
#include "npy.hpp"
#include "resize.hpp"
#include "sound.hpp"

namespace redpoll::cli {
namespace {

/// Where an input has the axes of an image. It may have a batch before them, or no channels.
struct ImageAxes {
  size_t height;
  std::optional<size_t> channels;
};

ImageAxes image_axes(const TensorInfo& input, const std::vector<Dimension>& shape, const std::string& layout) {
  const size_t rank = shape.size();
  if (rank < 2 || rank > 4) fail<InputError>("input '{}' is {}, which is no image", input.name, describe_type(input));
  const auto has_channels = [&](size_t axis) {
    const int64_t extent = usual_extent(shape[axis]).value_or(0);
    return extent == 1 || extent == 3 || extent == 4;
  };
  if (rank == 2) return {0, std::nullopt};
  // An RGB axis decides over one that may be a batch of 1.
  const bool is_last = layout.empty() ? has_channels(rank - 1) && usual_extent(shape[rank - 3]) != 3 : layout == "nhwc";
  if (layout.empty() && !is_last && !has_channels(rank - 3) && (rank == 3 || usual_extent(shape[1]))) {
    if (rank == 3) return {1, std::nullopt};
    fail<InputError>("input '{}' is {}, which has no axis of 1, 3 or 4 channels", input.name, describe_type(input));
  }
  return is_last ? ImageAxes{rank - 3, rank - 1} : ImageAxes{rank - 2, rank - 3};
}

double for_channel(const std::vector<double>& numbers, int64_t channel, double otherwise) {
  return numbers.empty() ? otherwise : numbers[numbers.size() == 1 ? 0 : channel];
}

Tensor new_tensor(const TensorInfo& input, std::vector<int64_t> shape) {
  return MemoryBudget(0).tensor(input.dtype.value_or(DType::kFloat32), std::move(shape));
}

// Integers are rounded and saturate.
void store(std::vector<double> numbers, Tensor& tensor, int64_t offset) {
  if (is_integer(tensor.dtype())) {
    const auto lowest = static_cast<double>(lowest_integer(tensor.dtype()));
    const auto highest = static_cast<double>(highest_integer(tensor.dtype()));
    for (double& number : numbers) number = std::clamp(std::nearbyint(number), lowest, highest);
  }
  narrow(numbers.data(), std::ssize(numbers), tensor.dtype(), tensor.data(), offset);
}

double stored_form(const TensorInfo& input, double real) {
  if (!input.quantization) return real;
  return real / input.quantization->scales.at(0) + static_cast<double>(input.quantization->zero_points.at(0));
}

Tensor image_for(const TensorInfo& input, const Image& image, const MediaOptions& options) {
  const std::vector<Dimension> declared = input.shape.value_or(std::vector<Dimension>(4, ""));
  const ImageAxes axes = image_axes(input, declared, options.layout);
  const int64_t channels = axes.channels ? usual_extent(declared[*axes.channels]).value_or(3) : 1;
  if (channels != 1 && channels != 3 && channels != 4) fail<InputError>("an image cannot have {} channels", channels);
  for (const auto& numbers : {options.mean, options.deviation}) {
    if (numbers.size() > 1 && std::ssize(numbers) != channels) {
      fail<InputError>("--mean and --std take 1 or {} numbers for input '{}'", channels, input.name);
    }
  }

  std::vector<int64_t> shape(declared.size(), 1);
  for (size_t i = 0; i < 2; ++i) {
    const int64_t own = i == 0 ? image.height() : image.width();
    shape[axes.height + i] =
        options.size.empty() ? usual_extent(declared[axes.height + i]).value_or(own) : options.size[i];
  }
  if (axes.channels) shape[*axes.channels] = channels;
  const ImageSize size{shape[axes.height], shape[axes.height + 1], channels};
  Tensor tensor = new_tensor(input, std::move(shape));

  // With no word on normalisation, an integer input takes the levels themselves, in its own range.
  const bool is_raw = !is_float(tensor.dtype()) && !options.scale && options.mean.empty() && options.deviation.empty();
  const auto number_of = [&](std::span<const float> row, int64_t column, int64_t channel) {
    const double level = row[column * channels + (options.bgr && channels > 1 && channel < 3 ? 2 - channel : channel)];
    if (is_raw) return level + (tensor.dtype() == DType::kInt8 ? INT8_MIN : 0);
    const double centred = level * options.scale.value_or(1.0 / 255) - for_channel(options.mean, channel, 0);
    return stored_form(input, centred / for_channel(options.deviation, channel, 1));
  };
  // Channels last are one plane, of whole pixels.
  const int64_t depth = axes.channels > axes.height ? channels : 1;
  resize(image, size, options.crop, [&](int64_t index, std::span<const float> row) {
    for (int64_t plane = 0; plane < channels / depth; ++plane) {
      std::vector<double> numbers(size.width * depth);
      for (int64_t i = 0; i < size.width * depth; ++i) numbers[i] = number_of(row, i / depth, plane + i % depth);
      store(std::move(numbers), tensor, (plane * size.height + index) * size.width * depth);
    }
  });
  return tensor;
}

Tensor sound_for(const TensorInfo& input, Sound sound, const MediaOptions& options) {
  if (options.sample_rate != 0 && options.sample_rate != sound.sample_rate) {
    fail<InputError>("it is sampled at {} Hz, not at {} Hz", sound.sample_rate, options.sample_rate);
  }
  // The samples lie along the last axis that can be longer than 1.
  std::vector<int64_t> shape(input.shape ? std::max<size_t>(input.shape->size(), 1) : 2, 1);
  size_t axis = shape.size() - 1;
  while (axis > 0 && input.shape && usual_extent((*input.shape)[axis]) == 1) --axis;
  shape[axis] = std::ssize(sound.samples);
  const bool is_pcm = input.dtype == DType::kInt16 && !input.quantization;
  for (double& sample : sound.samples)
    sample = stored_form(input, sample * options.scale.value_or(is_pcm ? -INT16_MIN : 1));
  Tensor tensor = new_tensor(input, std::move(shape));
  store(std::move(sound.samples), tensor, 0);
  return tensor;
}

}  // namespace

std::optional<int64_t> usual_extent(const Dimension& dimension) {
  const auto* name = std::get_if<std::string>(&dimension);
  return name != nullptr ? usual_size_in(*name) : std::get<int64_t>(dimension);
}

Tensor tensor_for(const TensorInfo& input, std::string_view bytes, const MediaOptions& options) {
  if (bytes.empty()) fail<InputError>("it is empty");
  if (is_npy(bytes)) return read_npy(bytes);
  if (is_image(bytes)) return image_for(input, Image(bytes), options);
  if (std::optional<Sound> sound = read_sound(bytes)) return sound_for(input, std::move(*sound), options);
  fail<InputError>("it is no .npy or .npz file, no JPEG, PNG, WebP, BMP, GIF or TIFF image, and no sound");
}

}  // namespace redpoll::cli
