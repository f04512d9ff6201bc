// From exceptions to statuses.
#pragma once

#include <span>

#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "onnxruntime/api.hpp"

namespace redpoll::ort {

/// An error with a code of its own. An InputError stands for kInvalidArgument.
struct Failure : std::runtime_error {
  Failure(ErrorCode status, const std::string& reason) : std::runtime_error(reason), code(status) {}

  ErrorCode code;
};

/// An array from the caller, which may be null if it is empty.
template <class T>
std::span<T> list_of(T* items, size_t count) {
  if (count > 0 && items == nullptr) fail<InputError>("an array of {} is null", count);
  return {items, count};
}

/// One item of such an array.
template <class T>
T* given(T* item, std::string_view what) {
  if (item == nullptr) fail<InputError>("{} is null", what);
  return item;
}

/// Null if `body` throws nothing. The message starts with the name of the function.
OrtStatus* status_of(const char* function, FunctionRef<void()> body) noexcept;

/// Writes a line to standard error, if REDPOLL_LOG is set.
void log_line(std::string_view line);

}  // namespace redpoll::ort
