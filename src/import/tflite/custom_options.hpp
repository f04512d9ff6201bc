#pragma once

#include "import/tflite/operation.hpp"

namespace redpoll::tflite {

/// The numbers in a custom operator's map of options. One that is absent and has no `otherwise` is a ModelError.
class CustomOptions {
 public:
  explicit CustomOptions(const Operation& n);

  float real(const char* name, std::optional<double> otherwise = {}) const {
    return static_cast<float>(number(name, otherwise));
  }
  int64_t integer(const char* name, std::optional<double> otherwise = {}) const {
    return static_cast<int64_t>(number(name, otherwise));
  }

 private:
  double number(const char* name, std::optional<double> otherwise) const;

  std::vector<uint8_t> bytes_;
};

}  // namespace redpoll::tflite
