// What posix.cpp lends to the files of the systems that it serves.
#pragma once

#include <cerrno>
#include <cstdint>
#include <ctime>

namespace redpoll {

inline constexpr std::int64_t kNanosecondsPerSecond = 1'000'000'000;

/// Throws std::system_error.
[[noreturn]] void fail_system(int code = errno);

std::size_t page_bytes();
std::int64_t read_nanoseconds(clockid_t clock);

}  // namespace redpoll
