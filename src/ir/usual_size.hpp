// An input's size that may vary, but that the file gives a value for, has that in its name: "height@224".
// Results never depend on it. Backends tune for it, and the command makes up inputs of that size.
#pragma once

#include <optional>
#include <string_view>

#include "ir/dim.hpp"

namespace redpoll {

std::string with_usual_size(std::string_view name, int64_t size);
std::optional<int64_t> usual_size_in(std::string_view name);

/// The Dim's value at the usual sizes, if all its symbols have one.
std::optional<int64_t> usual_value(const Dim& dim);

}  // namespace redpoll
