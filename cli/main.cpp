#include "base/os/process.hpp"
#include "program.hpp"

int main(int argc, char** argv) {
  const std::vector<std::string> words = redpoll::own_arguments(argc, argv);
  return redpoll::cli::run_program(std::span(words).subspan(words.empty() ? 0 : 1));
}
