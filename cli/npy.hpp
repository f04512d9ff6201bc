// numpy's .npy and .npz files.
#pragma once

#include <redpoll/tensor.hpp>

#include <filesystem>
#include <map>
#include <string>

namespace redpoll::cli {

bool is_npy(std::string_view bytes);

/// These throw InputError if the file is malformed or holds no plain numbers.
Tensor read_npy(std::string_view bytes);
std::map<std::string, Tensor> read_npz(std::string_view bytes);

/// A type that numpy lacks is written as the float32 or int8 that holds it exactly.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace redpoll::cli
