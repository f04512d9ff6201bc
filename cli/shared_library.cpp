#include "shared_library.hpp"

#include "base/error.hpp"
#include "base/os/process.hpp"

namespace redpoll::cli {

SharedLibrary::SharedLibrary(const char* name, int version, const char* need) : need_(need) {
  try {
    handle_ = load_library(library_file(name, version));
  } catch (const std::runtime_error& error) {
    fail<UnsupportedError>("{} ({})", need_, error.what());
  }
}

SharedLibrary::Function SharedLibrary::operator[](const char* name) const {
  try {
    return {find_function(handle_, name)};
  } catch (const std::runtime_error& error) {
    fail<UnsupportedError>("{} ({})", need_, error.what());
  }
}

}  // namespace redpoll::cli
