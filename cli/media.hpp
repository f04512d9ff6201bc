// From images and sounds to what a model's input takes.
#pragma once

#include "commands.hpp"

namespace redpoll::cli {

/// A fixed extent, or the size that the model was made for, which a name such as "height@240" holds.
std::optional<int64_t> usual_extent(const Dimension& dimension);

/// From the bytes of a .npy file, an image or a sound. Throws InputError.
Tensor tensor_for(const TensorInfo& input, std::string_view bytes, const MediaOptions& options);

}  // namespace redpoll::cli
