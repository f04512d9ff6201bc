// What stb's JPEG decoder takes on trust.
#pragma once

#include <string_view>

namespace redpoll::cli {

/// Throws InputError if a table is too long, a scan uses one that is not defined, or a component has no scan.
void check_jpeg(std::string_view jpeg);

}  // namespace redpoll::cli
