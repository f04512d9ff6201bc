#include "shared_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace redpoll::cli {

SharedLibrary::SharedLibrary(const char* file, const char* need) : handle_(dlopen(file, RTLD_LAZY)), need_(need) {
  if (handle_ == nullptr) fail<UnsupportedError>("{} ({})", need_, dlerror());
}

SharedLibrary::Function SharedLibrary::operator[](const char* name) const {
  void* const address = dlsym(handle_, name);
  if (address == nullptr) fail<UnsupportedError>("{} ({})", need_, dlerror());
  return {address};
}

}  // namespace redpoll::cli
