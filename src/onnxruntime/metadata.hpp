#pragma once

#include "import/import.hpp"
#include "onnxruntime/api.hpp"

namespace redpoll::ort {

struct OrtModelMetadata : Metadata {};

}  // namespace redpoll::ort
