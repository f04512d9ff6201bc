#pragma once

#include <span>

#include "base/function_ref.hpp"
#include "image.hpp"

namespace redpoll::cli {

struct ImageSize {
  int64_t height;
  int64_t width;
  int64_t channels;
};

/// Hands `take` each row of the image at another size: bilinear, and averaging where it shrinks. With `crop`, the
/// proportions stay and the middle is kept.
void resize(const Image& image, ImageSize size, bool crop, FunctionRef<void(int64_t, std::span<const float>)> take);

}  // namespace redpoll::cli
