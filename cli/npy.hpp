// numpy's .npy files.
#pragma once

#include <redpoll/tensor.hpp>

#include <filesystem>

namespace redpoll::cli {

/// Throws InputError if the file is malformed or holds no plain numbers.
Tensor read_npy(const std::filesystem::path& path);

/// A type that numpy lacks is written as the float32 or int8 that holds it exactly.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace redpoll::cli
