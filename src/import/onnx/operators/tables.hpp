// Each file here and in ../ml holds one family of operators, and ends in their table.
#pragma once

#include <array>

#include "import/onnx/operation.hpp"

namespace redpoll::onnx {

OperatorTable activation_operators();
OperatorTable attention_operators();
OperatorTable block_quantized_operators();
OperatorTable control_operators();
OperatorTable convolution_operators();
OperatorTable elementwise_operators();
OperatorTable expert_operators();
OperatorTable generator_operators();
OperatorTable image_operators();
OperatorTable indexing_operators();
OperatorTable microsoft_attention_operators();
OperatorTable microsoft_normalization_operators();
OperatorTable microsoft_operators();
OperatorTable microsoft_quantized_operators();
OperatorTable microsoft_sequence_operators();
OperatorTable microsoft_tensor_operators();
OperatorTable ml_category_operators();
OperatorTable ml_feature_operators();
OperatorTable ml_linear_operators();
OperatorTable ml_tree_operators();
OperatorTable normalization_operators();
OperatorTable packing_operators();
OperatorTable product_operators();
OperatorTable quantized_operators();
OperatorTable recurrent_operators();
OperatorTable reduction_operators();
OperatorTable retired_operators();
OperatorTable shape_operators();
OperatorTable signal_operators();
OperatorTable string_operators();

inline constexpr std::array kFamilies{activation_operators,
                                      attention_operators,
                                      block_quantized_operators,
                                      control_operators,
                                      convolution_operators,
                                      elementwise_operators,
                                      expert_operators,
                                      generator_operators,
                                      image_operators,
                                      indexing_operators,
                                      microsoft_attention_operators,
                                      microsoft_normalization_operators,
                                      microsoft_operators,
                                      microsoft_quantized_operators,
                                      microsoft_sequence_operators,
                                      microsoft_tensor_operators,
                                      ml_category_operators,
                                      ml_feature_operators,
                                      ml_linear_operators,
                                      ml_tree_operators,
                                      normalization_operators,
                                      packing_operators,
                                      product_operators,
                                      quantized_operators,
                                      recurrent_operators,
                                      reduction_operators,
                                      retired_operators,
                                      shape_operators,
                                      signal_operators,
                                      string_operators};

}  // namespace redpoll::onnx
