#include "import/tflite/custom_options.hpp"

#include <flatbuffers/flexbuffers.h>

#include <cmath>

namespace redpoll::tflite {

CustomOptions::CustomOptions(const Operation& n)
    : bytes_(n.def().custom_options.begin(), n.def().custom_options.end()) {
  if (bytes_.empty()) return;
  std::vector<uint8_t> seen;
  validate(flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size(), &seen) && flexbuffers::GetRoot(bytes_).IsMap(),
           "the options are damaged");
}

double CustomOptions::number(const char* name, std::optional<double> otherwise) const {
  const flexbuffers::Reference value =
      (bytes_.empty() ? flexbuffers::Map::EmptyMap() : flexbuffers::GetRoot(bytes_).AsMap())[name];
  if (value.IsNull() && otherwise) return *otherwise;
  validate((value.IsNumeric() || value.IsBool()) && std::abs(value.AsDouble()) <= INT32_MAX,
           "the option '{}' is missing or out of range", name);
  return value.AsDouble();
}

}  // namespace redpoll::tflite
