// What a program asks of the operating system, and the loading of libraries. The files that implement machine.hpp
// implement this too.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace redpoll {

/// The arguments of `main`, in UTF-8 where the system knows their encoding.
std::vector<std::string> own_arguments(int count, char** arguments);

/// Where the program `name` would be if it lay beside this one.
std::filesystem::path sibling_program(const std::string& name);

/// Gives this process's place to another program, whose exit status becomes its own. Throws std::system_error.
[[noreturn]] void become_program(const std::filesystem::path& program, std::span<const std::string> arguments);

bool is_error_stream_terminal();

/// While this lives, a terminal takes what the process prints as UTF-8.
class Utf8Terminal {
 public:
  Utf8Terminal();
  ~Utf8Terminal();
  Utf8Terminal(const Utf8Terminal&) = delete;
  Utf8Terminal& operator=(const Utf8Terminal&) = delete;

 private:
  [[maybe_unused]] unsigned saved_encoding_ = 0;
};

/// The file that holds a version of a library's interface: libvips.so.42, libvips.42.dylib or libvips-42.dll.
std::string library_file(const std::string& name, int version);

/// The folder of the library or program that holds this code. Empty if the system does not give it in full.
std::filesystem::path own_folder();

/// A library stays loaded. These throw std::runtime_error with the system's reason.
void* load_library(const std::string& file);
void* find_function(void* library, const char* name);

}  // namespace redpoll
