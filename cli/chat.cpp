// `redpoll chat` is a Python program, because its tokenizers and templates are Python packages.
#include <unistd.h>

#include <filesystem>

#include "report.hpp"

namespace redpoll::cli {

Status chat(std::span<char* const> arguments) {
  const std::filesystem::path program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("redpoll-chat");
  if (!std::filesystem::exists(program)) {
    fail<UnsupportedError>("chat needs {}, which comes with the Python package: pip install 'redpoll[text]'",
                           program.string());
  }
  std::string name = program.string();
  std::vector<char*> words = {name.data()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  words.push_back(nullptr);
  execv(name.c_str(), words.data());
  throw std::filesystem::filesystem_error("cannot run", program, {errno, std::generic_category()});
}

}  // namespace redpoll::cli
