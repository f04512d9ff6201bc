// Each file in this folder holds one family of operations, and ends in their table. signature.hpp explains the forms.
#pragma once

#include <array>

#include "nnapi/operation.hpp"

/// An entry's code and name.
#define OPERATION(name) ANEURALNETWORKS_##name, #name

namespace redpoll::nnapi {

OperationTable control_operations();
OperationTable convolution_operations();
OperationTable detection_operations();
OperationTable elementwise_operations();
OperationTable recurrent_operations();
OperationTable reduction_operations();
OperationTable shape_operations();

inline constexpr std::array kFamilies{control_operations,     convolution_operations, detection_operations,
                                      elementwise_operations, recurrent_operations,   reduction_operations,
                                      shape_operations};

/// The usual sets of types, each of which includes the one before.
inline constexpr std::string_view kFloats = "FH";
inline constexpr std::string_view kReals = "FHQN";
inline constexpr std::string_view kNumbers = "FHQNI";

/// For a quantized output whose range is prescribed: `steps` per unit, and the zero point of the unsigned type.
template <int kSteps, int kZero>
void check_output_range(const Declaration& n) {
  const Encoding& encoding = n.output().encoding;
  const int zero = kZero - (encoding.dtype == DType::kInt8 ? 128 : 0);
  validate(!encoding.quantization || (encoding.scale() == 1.0F / kSteps && encoding.zero_point() == zero),
           "the output of {} must have the scale 1/{} and the zero point {}", n.def.entry->name, kSteps, zero);
}

}  // namespace redpoll::nnapi
