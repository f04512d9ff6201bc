#pragma once

#include <filesystem>

namespace redpoll {

/// The file of the language model in a folder. Any other path comes back as it is.
/// Throws ModelError if the folder has none, and InputError if it is unclear which is meant.
std::filesystem::path find_decoder_file(const std::filesystem::path& path);

}  // namespace redpoll
