#define FMT_HEADER_ONLY  // Only here: the library must not need libfmt at run time.
#include "base/error.hpp"

#include <fmt/format.h>

namespace redpoll {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

void rethrow_with_context(std::string_view context) {
  try {
    throw;
  } catch (const ModelError& error) {
    fail<ModelError>("{}: {}", context, error.what());
  } catch (const UnsupportedError& error) {
    fail<UnsupportedError>("{}: {}", context, error.what());
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", context, error.what());
  } catch (const LimitError& error) {
    fail<LimitError>("{}: {}", context, error.what());
  }
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

}  // namespace redpoll
