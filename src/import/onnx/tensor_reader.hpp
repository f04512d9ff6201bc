#pragma once

#include "import/onnx/proto.hpp"

namespace redpoll::onnx {

/// Reads TensorProto and SparseTensorProto messages, with their data inside the model or in files beside it.
class TensorReader {
 public:
  using Named = std::pair<std::string, StoredTensor>;

  explicit TensorReader(const ModelSource& source) : source_(source) {}

  Named read(std::string_view message);
  Named read_sparse(std::string_view message);

 private:
  struct Message;

  Tensor decode(const Message& message);
  Tensor decode_bytes(const Message& message, const ModelSource& from, std::string_view bytes) const;

  const ModelSource& source_;
  std::map<std::string, std::unique_ptr<MappedFile>> files_;
};

}  // namespace redpoll::onnx
