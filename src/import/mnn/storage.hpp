// Copying arrays out of a model file, and out of the weights file beside it.
#pragma once

#include <array>

#include "base/allowance.hpp"
#include "base/error.hpp"
#include "import/import.hpp"
#include "import/mnn/schema_generated.h"
#include "ir/dim.hpp"

namespace redpoll::mnn {

template <class T>
using List = flatbuffers::Vector<T>;

/// These take a list or a string that may be absent, which counts as empty.
template <class T>
std::string_view bytes_of(const List<T>* list) {
  if (list == nullptr) return {};
  return {reinterpret_cast<const char*>(list->Data()), list->size() * sizeof(T)};
}
template <class T>
auto items_of(const List<T>* list) {
  count_structure<int64_t>(list != nullptr ? list->size() : 0);  // Any number of tables may share one list.
  std::vector<typename List<T>::return_type> items;
  for (flatbuffers::uoffset_t i = 0; list != nullptr && i < list->size(); ++i) items.push_back(list->Get(i));
  return items;
}
std::vector<int64_t> integers_of(const List<std::int32_t>* list);
std::string string_of(const flatbuffers::String* string);
std::vector<std::string> strings_of(const List<flatbuffers::Offset<flatbuffers::String>>* list);

/// Throws ModelError if a part of the file is absent.
template <class T>
const T& required(const T* part, std::string_view what) {
  if (part == nullptr) fail<ModelError>("the file gives no {}", what);
  return *part;
}

/// The entry of `table` that a number in the file selects. Throws UnsupportedError if there is none.
template <class T, size_t kSize>
const T& meaning_of(int64_t code, const std::array<T, kSize>& table, std::string_view what) {
  if (code < 0 || code >= std::ssize(table)) fail<UnsupportedError>("{} {}", what, code);
  return table[code];
}

/// The type that MNN computes in: it narrows 64-bit numbers, widens 16-bit floats, and keeps truths in int32.
DType dtype_from(fb::Element element);

class Storage {
 public:
  explicit Storage(const ModelSource& source) : source_(source) {}

  const ModelSource& source() const { return source_; }
  const MemoryBudget& memory() const { return source_.memory; }

  /// The array `own`, or if the operator has `external` data, array number `index` of that.
  std::string_view locate(std::string_view own, const List<int64_t>* external, size_t index);

  /// A vector that holds a copy of these bytes.
  Tensor vector(DType dtype, std::string_view bytes) const;
  Tensor floats(const List<float>* list) const { return vector(DType::kFloat32, bytes_of(list)); }

  /// The first `count` elements, as a vector of the type that they are stored in.
  Tensor elements(const fb::Blob& blob, int64_t count);

 private:
  const ModelSource& source_;
  std::unique_ptr<MappedFile> weights_;  // Opened when first needed.
};

}  // namespace redpoll::mnn
