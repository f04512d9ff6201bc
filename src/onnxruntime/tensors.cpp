// The functions on values that are tensors.
#include <algorithm>

#include "base/extents.hpp"
#include "base/packed_elements.hpp"
#include "onnxruntime/status.hpp"
#include "onnxruntime/value.hpp"

namespace redpoll::ort {
namespace {

std::vector<int64_t> shape_from(const int64_t* extents, size_t rank) {
  const std::span shape = list_of(extents, rank);
  return {shape.begin(), shape.end()};
}

std::string& string_in(const OrtValue& value, size_t index) {
  const std::span<std::string> strings = value.tensor().strings();
  if (index >= strings.size()) fail<InputError>("there is no string {} among {}", index, strings.size());
  return strings[index];
}

// Without a zero byte after it.
char* write_string(const std::string& string, char* target, const char* end) {
  if (std::ssize(string) > end - target) throw Failure(ErrorCode::kFail, "the buffer is too small for the strings");
  return std::ranges::copy(string, target).out;
}

}  // namespace

void CreateTensorAsOrtValue(OrtAllocator& allocator, const int64_t* shape, size_t rank, ElementType type,
                            OrtValue*& out) {
  out = new OrtValue{DenseTensor(dtype_for(type), shape_from(shape, rank), allocator)};
}

void CreateTensorWithDataAsOrtValue(const OrtMemoryInfo& memory, void* data, size_t bytes, const int64_t* shape,
                                    size_t rank, ElementType type, OrtValue*& out) {
  out = new OrtValue{DenseTensor(dtype_for(type), shape_from(shape, rank), data, bytes, memory)};
}

void CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator& deleter, void* data, size_t bytes, const int64_t* shape,
                                              size_t rank, ElementType type, OrtValue*& out) {
  DenseTensor tensor(dtype_for(type), shape_from(shape, rank), data, bytes,
                     *given(deleter.info(&deleter), "the deleter's memory"));
  tensor.free_with(deleter);
  out = new OrtValue{std::move(tensor)};
}

void GetTensorMutableData(OrtValue& value, void*& out) { out = value.tensor().data(); }
void GetTensorData(const OrtValue& value, const void*& out) { out = value.tensor().data(); }
void GetTensorMemoryInfo(const OrtValue& value, const OrtMemoryInfo*& out) { out = &value.tensor().memory(); }

void GetTensorSizeInBytes(const OrtValue& value, size_t& out) {
  if (value.tensor().dtype() == DType::kString) fail<InputError>("strings have no fixed size");
  out = value.tensor().bytes();
}

void GetTensorElementTypeAndShapeDataReference(const OrtValue& value, ElementType& type, const int64_t*& shape,
                                               size_t& rank) {
  const DenseTensor& tensor = value.tensor();
  type = element_type(tensor.dtype());
  rank = tensor.shape().size();
  shape = rank > 0 ? tensor.shape().data() : nullptr;
}

void TensorAt(OrtValue& value, const int64_t* coordinates, size_t rank, void*& out) {
  const DenseTensor& tensor = value.tensor();
  if (tensor.dtype() == DType::kString || elements_per_byte(tensor.dtype()) > 1)
    fail<InputError>("an element of {} has no address", name_of(tensor.dtype()));
  const std::span index = list_of(coordinates, rank);
  if (!std::ranges::equal(index, tensor.shape(), [](int64_t i, int64_t extent) { return i >= 0 && i < extent; }))
    fail<InputError>("there is no element {} in a tensor of {}", to_string(index), to_string(tensor.shape()));
  int64_t position = 0;
  for (size_t axis = 0; axis < rank; ++axis) position = position * tensor.shape()[axis] + index[axis];
  out = static_cast<std::byte*>(tensor.data()) + position * size_of(tensor.dtype());
}

void FillStringTensor(OrtValue& value, Texts texts, size_t count) {
  const std::span<std::string> strings = value.tensor().strings();
  if (count != strings.size()) fail<InputError>("the tensor holds {} strings, not {}", strings.size(), count);
  std::ranges::transform(list_of(texts, count), strings.begin(),
                         [](const char* item) { return given(item, "a string"); });
}

void FillStringTensorElement(OrtValue& value, Text string, size_t index) { string_in(value, index) = string; }

void GetResizedStringTensorElementBuffer(OrtValue& value, size_t index, size_t bytes, char*& out) {
  std::string& string = string_in(value, index);
  string.resize(bytes);
  out = string.data();
}

void GetStringTensorElementLength(const OrtValue& value, size_t index, size_t& out) {
  out = string_in(value, index).size();
}

void GetStringTensorElement(const OrtValue& value, size_t bytes, size_t index, void* buffer) {
  const std::span room = list_of(static_cast<char*>(buffer), bytes);
  write_string(string_in(value, index), room.data(), room.data() + room.size());
}

void GetStringTensorDataLength(const OrtValue& value, size_t& out) {
  out = 0;
  for (const std::string& string : value.tensor().strings()) out += string.size();
}

void GetStringTensorContent(const OrtValue& value, void* buffer, size_t bytes, size_t* offsets, size_t count) {
  const std::span<std::string> strings = value.tensor().strings();
  if (list_of(offsets, count).size() != strings.size())
    throw Failure(ErrorCode::kFail, text("{} strings need as many offsets, not {}", strings.size(), count));
  const std::span room = list_of(static_cast<char*>(buffer), bytes);
  char* next = room.data();
  for (const std::string& string : strings) {
    *offsets++ = next - room.data();
    next = write_string(string, next, room.data() + room.size());
  }
}

}  // namespace redpoll::ort
