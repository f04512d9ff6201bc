#include "onnxruntime/type_info.hpp"

#include <algorithm>

#include "base/extents.hpp"
#include "onnxruntime/status.hpp"
#include "onnxruntime/value.hpp"

namespace redpoll::ort {
namespace {

OrtTensorTypeAndShapeInfo shape_info_of(const DenseTensor& tensor) {
  return {element_type(tensor.dtype()), true, tensor.shape(), std::vector<std::string>(tensor.shape().size())};
}

OrtTypeInfo type_info_of(const OrtValue& value) {
  if (const DenseTensor* tensor = value.as_tensor()) return {shape_info_of(*tensor)};
  if (const auto* map = std::get_if<MapValue>(&value.content))
    return ort::type_info_of(TensorInfo{.dtype = map->values.dtype(), .key_dtype = map->keys.dtype()});
  if (const auto* list = std::get_if<SequenceValue>(&value.content))
    return ort::type_info_of(TensorInfo{.dtype = list->dtype, .is_sequence = true, .key_dtype = list->key_dtype});
  return {};
}

}  // namespace

OrtTypeInfo type_info_of(const TensorInfo& info) {
  OrtTensorTypeAndShapeInfo tensor{element_type(info.dtype), info.shape.has_value()};
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>())) {
    const auto* name = std::get_if<std::string>(&dimension);
    tensor.extents.push_back(name != nullptr ? -1 : std::get<int64_t>(dimension));
    tensor.names.push_back(name != nullptr ? *name : "");
  }
  OrtTypeInfo type{std::move(tensor)};
  const auto so_far = [&] { return std::make_shared<const OrtTypeInfo>(type); };
  if (info.key_dtype) type = {OrtMapTypeInfo{element_type(info.key_dtype), so_far()}};
  if (info.is_sequence) type = {OrtSequenceTypeInfo{so_far()}};
  if (info.is_optional) type = {OrtOptionalTypeInfo{so_far()}};
  return type;
}

void GetTypeInfo(const OrtValue& value, OrtTypeInfo*& out) { out = new OrtTypeInfo(type_info_of(value)); }

void GetValueType(const OrtValue& value, ValueType& out) {
  using enum ValueType;
  out = std::array{kUnknown, kTensor, kSequence, kMap}[value.content.index()];
}

void GetOnnxTypeFromTypeInfo(const OrtTypeInfo& type, ValueType& out) {
  using enum ValueType;
  out = std::array{kUnknown, kTensor, kSequence, kMap, kOptional}[type.kind.index()];
}

void GetDenotationFromTypeInfo(const OrtTypeInfo& /*type*/, const char*& denotation, size_t& length) {
  denotation = "";
  length = 0;
}

void CastTypeInfoToTensorInfo(const OrtTypeInfo& type, const OrtTensorTypeAndShapeInfo*& out) {
  out = std::get_if<OrtTensorTypeAndShapeInfo>(&type.kind);
}

void CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo& type, const OrtSequenceTypeInfo*& out) {
  out = std::get_if<OrtSequenceTypeInfo>(&type.kind);
}

void CastTypeInfoToMapTypeInfo(const OrtTypeInfo& type, const OrtMapTypeInfo*& out) {
  out = std::get_if<OrtMapTypeInfo>(&type.kind);
}

void CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo& type, const OrtOptionalTypeInfo*& out) {
  out = std::get_if<OrtOptionalTypeInfo>(&type.kind);
}

void GetSequenceElementType(const OrtSequenceTypeInfo& type, OrtTypeInfo*& out) { out = new OrtTypeInfo(*type.item); }
void GetMapKeyType(const OrtMapTypeInfo& type, ElementType& out) { out = type.key; }
void GetMapValueType(const OrtMapTypeInfo& type, OrtTypeInfo*& out) { out = new OrtTypeInfo(*type.value); }
void GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo& type, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(*type.content);
}

// Of tensors.

void CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo*& out) { out = new OrtTensorTypeAndShapeInfo; }

void GetTensorTypeAndShape(const OrtValue& value, OrtTensorTypeAndShapeInfo*& out) {
  out = new OrtTensorTypeAndShapeInfo(shape_info_of(value.tensor()));
}

void SetTensorElementType(OrtTensorTypeAndShapeInfo& info, ElementType type) { info.type = type; }
void GetTensorElementType(const OrtTensorTypeAndShapeInfo& info, ElementType& out) { out = info.type; }
void GetDimensionsCount(const OrtTensorTypeAndShapeInfo& info, size_t& out) { out = info.extents.size(); }
bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo* info) noexcept {
  return info != nullptr && info->has_shape;
}

void SetDimensions(OrtTensorTypeAndShapeInfo& info, const int64_t* extents, size_t rank) {
  const std::span shape = list_of(extents, rank);
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < -1; }))
    fail<InputError>("a shape cannot be {}", to_string(shape));
  info.extents.assign(shape.begin(), shape.end());
  info.names.resize(rank);
  info.has_shape = true;
}

void SetSymbolicDimensions(OrtTensorTypeAndShapeInfo& info, const char** names, size_t count) {
  std::vector<std::string> copies;
  for (const char* name : list_of(names, count)) copies.emplace_back(given(name, "a name"));
  info.extents.resize(std::max(count, info.extents.size()), -1);
  copies.resize(info.extents.size());
  info.names = std::move(copies);
  info.has_shape = true;
}

void GetDimensions(const OrtTensorTypeAndShapeInfo& info, int64_t* extents, size_t room) {
  const std::span out = list_of(extents, std::min(room, info.extents.size()));
  std::copy_n(info.extents.begin(), out.size(), out.begin());
}

void GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo& info, const char** names, size_t room) {
  const std::span out = list_of(names, std::min(room, info.names.size()));
  for (size_t axis = 0; axis < out.size(); ++axis) out[axis] = info.names[axis].c_str();
}

void GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo& info, size_t& out) {
  out = std::ranges::count(info.extents, -1) > 0 ? -1 : checked_count(info.extents);
}

}  // namespace redpoll::ort
