#pragma once

#include <map>
#include <string>
#include <string_view>

namespace redpoll::cli {

inline bool is_zip(std::string_view bytes) { return bytes.starts_with("PK"); }

/// The contents of an archive's files, by name. Throws InputError if it is damaged.
std::map<std::string, std::string> read_zip(std::string_view bytes);

}  // namespace redpoll::cli
