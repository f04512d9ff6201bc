#pragma once

#include <algorithm>

#include "import/tflite/model.hpp"

namespace redpoll::tflite {

/// Copies things out of a verified file. Many tables may share one list, so it also bounds the total that is copied.
class FileReader {
 public:
  FileReader(const ModelSource& source, const schema::Model& file);

  template <class T>
  std::vector<int64_t> integers(const flatbuffers::Vector<T>* list) {
    if (list == nullptr) return {};
    charge(list->size());
    // The verifier does not promise that 64-bit elements are aligned.
    std::vector<T> items(list->size());
    std::copy_n(list->Data(), items.size() * sizeof(T), reinterpret_cast<uint8_t*>(items.data()));
    return {items.begin(), items.end()};
  }

  std::string name(const flatbuffers::String* raw);

  /// Bytes that are either in a list or, if `offset` is above 1, at that place in the file.
  std::string_view bytes(const flatbuffers::Vector<uint8_t>* list, uint64_t offset, uint64_t size) const;

  TensorDef describe(const schema::Tensor& tensor);

  /// Adds the scales of blocks, which are other tensors of the graph.
  void read_blocks(const schema::Subgraph& graph, const schema::Tensor& tensor, TensorDef& def);

  /// Nothing for a tensor that is no constant.
  std::optional<Tensor> elements(const schema::Tensor& tensor, const TensorDef& def);

  /// Counts elements that are about to be copied. Throws ModelError if the file cannot hold so many.
  void charge(size_t count);

 private:
  void read_quantization(const schema::Quantization& stored, TensorDef& def);
  Tensor unpack(std::string_view stored, DType dtype, std::vector<int64_t> shape) const;

  const ModelSource& source_;
  const schema::Model& file_;
  uint64_t allowance_;
  std::map<std::tuple<uint32_t, DType, int64_t>, Tensor> shared_;  // By buffer, type and count.
};

/// The element type that has this number in a file, if any has.
std::optional<DType> dtype_numbered(int8_t number);

/// The entry at `index` of a list of tables that may be absent. Throws ModelError if there is none.
template <class T>
const T& entry_of(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, int64_t index, std::string_view what) {
  validate(list != nullptr && index >= 0 && index < list->size(), "there is no {} number {}", what, index);
  return *list->Get(index);
}

}  // namespace redpoll::tflite
