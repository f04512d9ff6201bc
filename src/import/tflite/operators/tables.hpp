// Each file in this folder holds one family of operators, and ends in their table.
#pragma once

#include <array>

#include "import/tflite/operation.hpp"

namespace redpoll::tflite {

OperatorTable audio_operators();
OperatorTable control_operators();
OperatorTable conversion_operators();
OperatorTable convolution_operators();
OperatorTable detection_operators();
OperatorTable elementwise_operators();
OperatorTable generator_operators();
OperatorTable indexing_operators();
OperatorTable mediapipe_operators();
OperatorTable recurrent_operators();
OperatorTable reduction_operators();
OperatorTable shape_operators();
OperatorTable stablehlo_operators();
OperatorTable string_operators();
OperatorTable transformer_operators();

inline constexpr std::array kFamilies{
    audio_operators,       control_operators,   conversion_operators, convolution_operators, detection_operators,
    elementwise_operators, generator_operators, indexing_operators,   mediapipe_operators,   recurrent_operators,
    reduction_operators,   shape_operators,     stablehlo_operators,  string_operators,      transformer_operators};

/// For the operators that only move elements, and for those that are about complex numbers.
inline constexpr auto kAnyType = OperatorEntry::Complex::kAccepted;

}  // namespace redpoll::tflite
