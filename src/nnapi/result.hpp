// From exceptions to the API's result codes.
#pragma once

#include <android/NeuralNetworks.h>

#include <span>

#include "base/error.hpp"
#include "base/function_ref.hpp"

namespace redpoll::nnapi {

/// An error with a code of its own. A ModelError, such as `validate` throws, stands for BAD_DATA.
struct Refusal : std::runtime_error {
  Refusal(ResultCode result, const std::string& reason) : std::runtime_error(reason), code(result) {}

  ResultCode code;
};

inline void expect(bool condition, ResultCode code, const char* reason) {
  if (!condition) throw Refusal(code, reason);
}

inline void expect_state(bool condition, const char* reason) { expect(condition, ANEURALNETWORKS_BAD_STATE, reason); }

/// Throws UNEXPECTED_NULL unless all are given.
template <class... T>
void expect_given(T*... pointers) {
  expect(((pointers != nullptr) && ...), ANEURALNETWORKS_UNEXPECTED_NULL, "an argument is NULL");
}

/// An array from the caller, which may be null if it is empty.
template <class T>
std::span<T> list_of(T* items, size_t count) {
  if (count > 0) expect_given(items);
  return {items, count};
}

/// Runs the body of an entry point. If REDPOLL_LOG is set, the reason for a failure goes to standard error.
int result_of(const char* function, FunctionRef<void()> body) noexcept;

}  // namespace redpoll::nnapi
