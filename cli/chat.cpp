// `redpoll chat` is a Python program, because its tokenizers and templates are Python packages.
#include <filesystem>

#include "base/os/process.hpp"
#include "report.hpp"

namespace redpoll::cli {

Status chat(std::span<const std::string> arguments) {
  const std::filesystem::path program = sibling_program("redpoll-chat");
  if (!std::filesystem::exists(program)) {
    fail<UnsupportedError>("chat needs {}, which comes with the Python package: pip install 'redpoll[text]'",
                           program.string());
  }
  try {
    become_program(program, arguments);
  } catch (const std::system_error& error) {
    throw std::filesystem::filesystem_error("cannot run", program, error.code());
  }
}

}  // namespace redpoll::cli
