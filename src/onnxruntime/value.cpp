// Values of any kind, and the sequences and maps among them.
#include "onnxruntime/value.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "onnxruntime/status.hpp"

namespace redpoll::ort {
namespace {

// The positions of the keys in ascending order. Of equal keys, the first counts.
std::vector<size_t> key_order(const Tensor& keys) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  const auto sort_by = [&](const auto& items) {
    std::stable_sort(order.begin(), order.end(), [&](size_t i, size_t j) { return items[i] < items[j]; });
    order.erase(std::unique(order.begin(), order.end(), [&](size_t i, size_t j) { return items[i] == items[j]; }),
                order.end());
  };
  keys.dtype() == DType::kString ? sort_by(keys.strings()) : sort_by(keys.values<int64_t>());
  return order;
}

// The elements at `first` plus each of the positions.
DenseTensor picked(const DenseTensor& source, std::span<const size_t> positions, size_t first = 0) {
  DenseTensor result(source.dtype(), {std::ssize(positions)}, default_allocator());
  const size_t size = size_of(source.dtype());
  for (size_t i = 0; i < positions.size(); ++i) {
    if (source.dtype() == DType::kString) {
      result.strings()[i] = source.strings()[first + positions[i]];
    } else {
      std::memcpy(static_cast<std::byte*>(result.data()) + i * size,
                  static_cast<const std::byte*>(source.data()) + (first + positions[i]) * size, size);
    }
  }
  return result;
}

MapValue make_map(const DenseTensor& keys, const DenseTensor& values) {
  using enum DType;
  const auto is_among = [](DType dtype, std::initializer_list<DType> dtypes) {
    return std::ranges::count(dtypes, dtype) > 0;
  };
  if (!is_among(keys.dtype(), {kString, kInt64}) || !is_among(values.dtype(), {kString, kInt64, kFloat32, kFloat64}))
    throw Failure(ErrorCode::kFail,
                  text("there are no maps from {} to {}", name_of(keys.dtype()), name_of(values.dtype())));
  if (keys.shape().size() != 1 || values.shape() != keys.shape())
    throw Failure(ErrorCode::kFail, "a map needs a list of keys, and as many values");
  const std::vector<size_t> order = key_order(keys.to_engine());
  values.memory().expect_on_host();
  return {picked(keys, order), picked(values, order)};
}

SequenceValue sequence_of_maps(const Map& table) {
  const std::vector<size_t> order = key_order(table.keys);
  const DenseTensor keys = picked(DenseTensor(table.keys), order);
  const DenseTensor values(table.values);
  SequenceValue sequence{{}, values.dtype(), keys.dtype()};
  for (int64_t row = 0; row < values.shape()[0]; ++row)
    sequence.items.push_back({MapValue{keys, picked(values, order, row * table.keys.size())}});
  return sequence;
}

SequenceValue make_sequence(std::span<const OrtValue* const> items) {
  SequenceValue sequence;
  for (const OrtValue* item : items) {
    const auto* map = std::get_if<MapValue>(&item->content);
    if (map == nullptr && item->as_tensor() == nullptr)
      throw Failure(ErrorCode::kFail, "a sequence holds tensors or maps");
    const DType dtype = map != nullptr ? map->values.dtype() : item->tensor().dtype();
    const std::optional<DType> key_dtype = map != nullptr ? std::optional(map->keys.dtype()) : std::nullopt;
    if (sequence.items.empty()) sequence = {{}, dtype, key_dtype};
    if (dtype != sequence.dtype || key_dtype != sequence.key_dtype)
      throw Failure(ErrorCode::kFail, "the items of a sequence must have one type");
    sequence.items.push_back(*item);
  }
  return sequence;
}

}  // namespace

const DenseTensor& OrtValue::tensor() const {
  if (as_tensor() == nullptr) fail<InputError>("the value is not a tensor");
  return *as_tensor();
}

Data to_engine(const OrtValue& value) {
  if (const DenseTensor* tensor = value.as_tensor()) return tensor->to_engine();
  if (const auto* map = std::get_if<MapValue>(&value.content))
    return Map{map->keys.to_engine(), map->values.to_engine()};
  const auto* sequence = std::get_if<SequenceValue>(&value.content);
  if (sequence == nullptr) return {};
  if (sequence->key_dtype) fail<InputError>("an input cannot be a sequence of maps");
  std::vector<Tensor> tensors;
  for (const OrtValue& item : sequence->items) tensors.push_back(item.tensor().to_engine());
  return tensors;
}

OrtValue from_engine(const Data& result, std::optional<DType> dtype) {
  if (result.is_none()) return {};
  if (result.is_tensor()) return {DenseTensor(result.tensor())};
  if (result.is_map()) {
    const Map& map = result.map();
    if (map.values.shape().size() == 2) return {sequence_of_maps(map)};
    return {make_map(DenseTensor(map.keys), DenseTensor(map.values))};
  }
  SequenceValue sequence{{}, result.sequence().empty() ? dtype : result.sequence()[0].dtype()};
  for (const Tensor& item : result.sequence()) sequence.items.push_back({DenseTensor(item)});
  return {std::move(sequence)};
}

void IsTensor(const OrtValue& value, int& out) { out = value.as_tensor() != nullptr ? 1 : 0; }
void IsSparseTensor(const OrtValue& /*value*/, int& out) { out = 0; }
void HasValue(const OrtValue& value, int& out) { out = std::holds_alternative<std::monostate>(value.content) ? 0 : 1; }

void CreateValue(Inputs parts, size_t count, ValueType type, OrtValue*& out) {
  const std::span items = list_of(parts, count);
  for (const OrtValue* item : items) given(item, "a value");
  if (type == ValueType::kSequence && count > 0) {
    out = new OrtValue{make_sequence(items)};
  } else if (type == ValueType::kMap && count == 2) {
    out = new OrtValue{make_map(items[0]->tensor(), items[1]->tensor())};
  } else {
    throw Failure(ErrorCode::kFail, "a sequence is made of one value or more, and a map of two");
  }
}

void GetValueCount(const OrtValue& value, size_t& out) {
  const auto* sequence = std::get_if<SequenceValue>(&value.content);
  if (sequence == nullptr && !std::holds_alternative<MapValue>(value.content))
    throw Failure(ErrorCode::kFail, "the value is neither a sequence nor a map");
  out = sequence != nullptr ? sequence->items.size() : 2;
}

void GetValue(const OrtValue& value, int index, OrtAllocator& allocator, OrtValue*& out) {
  size_t count = 0;
  GetValueCount(value, count);
  if (static_cast<size_t>(index) >= count)
    throw Failure(ErrorCode::kFail, text("there is no part {} among {}", index, count));
  if (const auto* map = std::get_if<MapValue>(&value.content)) {
    out = new OrtValue{(index == 0 ? map->keys : map->values).copy(allocator)};
  } else {
    const OrtValue& item = std::get<SequenceValue>(value.content).items[index];
    out = item.as_tensor() != nullptr ? new OrtValue{item.tensor().copy(allocator)} : new OrtValue(item);
  }
}

}  // namespace redpoll::ort
