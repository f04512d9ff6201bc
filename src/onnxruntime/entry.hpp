// Makes a slot of the table from a function that takes references and throws.
#pragma once

#include "onnxruntime/status.hpp"

namespace redpoll::ort {

/// How the caller passes a T.
template <class T>
struct Passed {
  using Type = T;
  static T from(T argument) { return argument; }
};

template <class T>
struct Passed<T&> {
  using Type = T*;
  static T& from(T* argument) { return *given(argument, "an argument"); }
};

template <>
struct Passed<Text> {
  using Type = const char*;
  static Text from(Type argument) { return given(argument, "a string"); }
};

template <>
struct Passed<Path> {
  using Type = const std::filesystem::path::value_type*;
  static std::filesystem::path from(Type argument) { return given(argument, "a path"); }
};

template <class... Parameters>
struct Entry {
  using Slot = OrtStatus* (*)(typename Passed<Parameters>::Type...);

  template <const char* const& kName, void (*kFunction)(Parameters...)>
  static OrtStatus* call(typename Passed<Parameters>::Type... arguments) noexcept {
    return status_of(kName, [&] { kFunction(Passed<Parameters>::from(arguments)...); });
  }

  static void ignore(Parameters... /*arguments*/) {}
};

}  // namespace redpoll::ort
