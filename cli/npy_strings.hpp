// numpy's two kinds of string, each padded with zeros to one width: 'S' holds bytes, and 'U' little-endian UTF-32.
#pragma once

#include <redpoll/tensor.hpp>

namespace redpoll::cli {

/// `padded` has the strings along its last axis, as uint8 for 'S' and as uint32 for 'U'.
Tensor unpad_strings(const Tensor& padded);

/// As uint32, unless a string is no UTF-8.
Tensor pad_strings(const Tensor& strings);

}  // namespace redpoll::cli
