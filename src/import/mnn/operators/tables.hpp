// Each file in this folder holds one family of operators, and ends in their table.
#pragma once

#include <array>

#include "import/mnn/operation.hpp"

namespace redpoll::mnn {

using fb::OpType;

OperatorTable control_operators();
OperatorTable convolution_operators();
OperatorTable detection_operators();
OperatorTable elementwise_operators();
OperatorTable generator_operators();
OperatorTable image_operators();
OperatorTable indexing_operators();
OperatorTable normalization_operators();
OperatorTable pooling_operators();
OperatorTable product_operators();
OperatorTable quantized_operators();
OperatorTable recurrent_operators();
OperatorTable reduction_operators();
OperatorTable region_operators();
OperatorTable shape_operators();
OperatorTable slice_operators();
OperatorTable tensor_array_operators();

inline constexpr std::array kFamilies{
    control_operators,   convolution_operators, detection_operators,     elementwise_operators, generator_operators,
    image_operators,     indexing_operators,    normalization_operators, pooling_operators,     product_operators,
    quantized_operators, recurrent_operators,   reduction_operators,     region_operators,      shape_operators,
    slice_operators,     tensor_array_operators};

}  // namespace redpoll::mnn
