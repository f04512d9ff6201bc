#pragma once

#include <span>
#include <string>

namespace redpoll::cli {

/// The whole `redpoll` command. `words` follow the program's name. Returns the exit status.
int run_program(std::span<const std::string> words);

}  // namespace redpoll::cli
