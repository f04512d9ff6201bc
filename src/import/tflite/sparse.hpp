#pragma once

#include "import/tflite/tensor_reader.hpp"

namespace redpoll::tflite {

/// A tensor of `shape` with `values` at the places that `sparsity` lists, and zeros elsewhere.
Tensor densify(FileReader& reader, const schema::Sparsity& sparsity, const Tensor& values,
               const std::vector<int64_t>& shape, const MemoryBudget& memory);

}  // namespace redpoll::tflite
