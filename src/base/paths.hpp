#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace redpoll {

/// The path that UTF-8 text names, and the inverse of `path::string`. On Windows, g++ 12 takes a plain string for
/// Latin-1.
inline std::filesystem::path path_from(std::string_view text) { return std::u8string(text.begin(), text.end()); }

}  // namespace redpoll
