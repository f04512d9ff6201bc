// Formatting and throwing errors.
#pragma once

#include <fmt/core.h>
#include <redpoll/error.hpp>

#include <span>
#include <string>
#include <string_view>

namespace redpoll {

/// fmt's formatter, compiled once for the whole library.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

template <class E, class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw E(format_arguments(pattern, fmt::make_format_args(args...)));
}

/// Throws ModelError unless the model meets `condition`.
template <class... Args>
void validate(bool condition, fmt::format_string<const Args&...> pattern, const Args&... args) {
  if (!condition) fail<ModelError>(pattern, args...);
}

/// Inside a handler for Error: throws the same type again, with `context` before the message.
[[noreturn]] void rethrow_with_context(std::string_view context);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

}  // namespace redpoll
