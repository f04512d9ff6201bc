// Holds a file's operators and tensors to what schema.fbs declares. Writers leave out a field that has its default, so
// one that is there and is not declared means something that Redpoll does not know.
#pragma once

#include <string>
#include <string_view>

#include "import/tflite/schema.hpp"

namespace redpoll::tflite {

/// Names the first such field of the tables that describe an operator or a tensor. Empty if there is none.
std::string find_unknown_field(std::string_view file, const schema::OperatorCode& code, const schema::Operator& op);
std::string find_unknown_field(const schema::Model& file, const schema::Tensor& tensor);

/// How many elements the lists and strings among an operator's options hold. Throws ModelError if one is misaligned.
size_t count_listed_options(std::string_view file, const schema::Operator& op);

}  // namespace redpoll::tflite
