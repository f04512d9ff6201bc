// What the files of the C API share.
#pragma once

#include <redpoll/redpoll.h>
#include <redpoll/redpoll.hpp>

#include <deque>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/function_ref.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are the C API's names.
struct redpoll_options : redpoll::Options {
  redpoll::LanguageOptions language;  // For what Options lacks.
};
struct redpoll_tensors {
  std::deque<std::pair<std::string, redpoll::Tensor>> entries;  // Adding one moves none of the others.
};
struct redpoll_run_options {
  std::optional<std::chrono::duration<double>> timeout;
  redpoll::Cancellation cancellation;
};
// NOLINTEND(readability-identifier-naming)

namespace redpoll::c {

/// Turns what `action` throws into a status and this thread's last error.
redpoll_status guarded(FunctionRef<void()> action);

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail<InputError>("the argument '{}' is null", name);
  return pointer;
}

template <class T, class Make>
redpoll_status create(T** result, const Make& make) {
  return guarded([&] {
    *required(result, "result") = nullptr;
    *result = new T{make()};
  });
}

inline DType checked_dtype(redpoll_dtype dtype) {
  if (dtype < 0 || dtype >= kDTypeCount) fail<InputError>("{} is no element type", static_cast<int>(dtype));
  return static_cast<DType>(dtype);
}

inline std::vector<int64_t> extents_from(const int64_t* shape, size_t rank) {
  if (rank > 0) required(shape, "shape");
  return {shape, shape + rank};
}

inline const TensorInfo& unwrap(const redpoll_info* info) {
  static const TensorInfo nothing;
  return info != nullptr ? *reinterpret_cast<const TensorInfo*>(info) : nothing;
}

inline const redpoll_metadata* wrap(const std::map<std::string, std::string>& metadata) {
  return reinterpret_cast<const redpoll_metadata*>(&metadata);
}

inline RunOptions terms_of(const redpoll_run_options* options) {
  return options != nullptr ? RunOptions{options->timeout, &options->cancellation} : RunOptions();
}

}  // namespace redpoll::c
