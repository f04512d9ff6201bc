#include "import/onnx/tensor_reader.hpp"

#include <bit>
#include <charconv>
#include <cstring>

#include "base/packed_elements.hpp"
#include "base/tensor_ref.hpp"
#include "import/onnx/wire.hpp"

namespace redpoll::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "raw data is copied as it is stored");

size_t byte_count(const std::map<std::string, std::string>& entries, const std::string& key, size_t otherwise) {
  const auto found = entries.find(key);
  if (found == entries.end()) return otherwise;
  const std::string& digits = found->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  validate(error == std::errc() && end == digits.data() + digits.size(), "the {} of its data is '{}'", key, digits);
  return number;
}

std::pair<std::string, std::string> read_entry(std::string_view message) {
  std::pair<std::string, std::string> entry;
  for (Fields in(message); const auto field = in.next();) {
    if (field == 1) entry.first = in.name();
    if (field == 2) entry.second = in.name();
  }
  return entry;
}

}  // namespace

DType dtype_from(int64_t code) {
  using enum DType;
  constexpr std::optional<DType> kNone;
  static constexpr std::array<std::optional<DType>, 27> kTypes{
      kNone,  kFloat32, kUInt8,      kInt8,         kUInt16,         kInt16,      kInt32,
      kInt64, kString,  kBool,       kFloat16,      kFloat64,        kUInt32,     kUInt64,
      kNone,  kNone,    kBFloat16,   kFloat8E4M3FN, kFloat8E4M3FNUZ, kFloat8E5M2, kFloat8E5M2FNUZ,
      kUInt4, kInt4,    kFloat4E2M1, kFloat8E8M0,   kUInt2,          kInt2};
  validate(code > 0, "{} is no element type", code);
  if (code < std::ssize(kTypes) && kTypes[code]) return *kTypes[code];
  if (code == 14 || code == 15) fail<UnsupportedError>("complex tensors");
  fail<UnsupportedError>("element type {}", code);
}

struct TensorReader::Message {
  std::vector<int64_t> shape;
  int64_t type = 0;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;  // Also the bits of small floats, and the bytes of packed types.
  std::vector<std::string_view> strings;
  std::map<std::string, std::string> external;
  bool is_external = false;
};

TensorReader::Named TensorReader::read(std::string_view message) {
  count_structure(kBytesPerListedTensor);
  Message parts;
  Named result;
  for (Fields in(message); const auto field = in.next();) {
    if (field == 1) in.append(parts.shape);
    if (field == 2) parts.type = in.integer();
    if (field == 4) in.append(parts.floats);
    if (field == 5 || field == 7 || field == 11) in.append(parts.integers);
    if (field == 6) {
      count_structure<std::string_view>();
      parts.strings.push_back(in.bytes());
    }
    if (field == 8) result.first = in.name();
    if (field == 9) parts.raw = in.bytes();
    if (field == 10) in.append(parts.doubles);
    if (field == 13) parts.external.insert(read_entry(in.bytes()));
    if (field == 14) parts.is_external = in.integer() == 1;
  }
  try {
    result.second.tensor = decode(parts);
  } catch (const UnsupportedError& error) {
    result.second.missing = error.what();
  } catch (const InputError& error) {
    fail<ModelError>("tensor '{}': {}", result.first, error.what());
  } catch (const Error&) {
    rethrow_with_context(text("tensor '{}'", result.first));
  }
  if (source_.file != nullptr) source_.file->release(message);
  return result;
}

Tensor TensorReader::decode(const Message& message) {
  const DType dtype = dtype_from(message.type);
  if (dtype == DType::kString) return source_.memory.strings(message.strings, message.shape);
  if (message.is_external) {
    validate(message.external.contains("location"), "its data is in another file, which it does not name");
    const std::string& location = message.external.at("location");
    std::unique_ptr<MappedFile>& file = files_[location];
    if (!file) file = source_.open_beside(location);
    const size_t offset = byte_count(message.external, "offset", 0);
    validate(offset <= file->bytes().size(), "its data starts beyond the end of '{}'", location);
    const uint64_t needed = stored_bytes(dtype, checked_count(message.shape));
    return decode_bytes(message, {.file = file.get(), .memory = source_.memory, .maps_weights = source_.maps_weights},
                        file->bytes().substr(offset, byte_count(message.external, "length", needed)));
  }
  const auto bytes_of = [](const auto& numbers) {
    return std::string_view(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof numbers[0]);
  };
  if (message.raw) return decode_bytes(message, source_, *message.raw);
  if (dtype == DType::kFloat32) return decode_bytes(message, source_, bytes_of(message.floats));
  if (dtype == DType::kFloat64) return decode_bytes(message, source_, bytes_of(message.doubles));
  std::string low_bytes;
  for (const int64_t& number : message.integers)
    low_bytes.append(reinterpret_cast<const char*>(&number), size_of(dtype));
  return decode_bytes(message, source_, low_bytes);
}

Tensor TensorReader::decode_bytes(const Message& message, const ModelSource& from, std::string_view bytes) const {
  const DType dtype = dtype_from(message.type);
  const uint64_t needed = stored_bytes(dtype, checked_count(message.shape));
  validate(bytes.size() == needed, "{}{} needs {} bytes, but there are {}", name_of(dtype), to_string(message.shape),
           needed, bytes.size());
  if (std::optional<Tensor> mapped = from.map(dtype, message.shape, bytes)) return *std::move(mapped);
  Tensor tensor = source_.memory.tensor(dtype, message.shape);
  from.take(bytes, tensor.data());
  if (elements_per_byte(dtype) > 1) unpack_elements(tensor.data(), tensor);
  return tensor;
}

TensorReader::Named TensorReader::read_sparse(std::string_view message) {
  Named result;
  Tensor positions;
  std::vector<int64_t> shape;
  for (Fields in(message); const auto field = in.next();) {
    if (field == 1) result = read(in.bytes());
    if (field == 2) positions = read(in.bytes()).second.tensor;
    if (field == 3) in.append(shape);
  }
  if (!result.second.missing.empty()) return result;
  const Tensor stored = result.second.tensor;
  const TensorRef values(stored);
  const TensorRef indices(positions);
  validate(std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; }), "a sparse tensor has the shape {}",
           to_string(shape));
  const TensorRef dense(result.second.tensor = source_.memory.tensor(values.dtype, shape));
  std::memset(dense.data, 0, dense.bytes());

  // A position is either one number or a row of coordinates.
  const Extents extents = indices.rank() == 2 ? dense.shape : Extents{dense.count()};
  validate(indices.count() == values.count() * extents.size(), "the sparse tensor '{}' has {} values and {} indices",
           result.first, values.count(), indices.count());
  for (int64_t i = 0; i < values.count(); ++i) {
    int64_t position = 0;
    for (int axis = 0; axis < extents.size(); ++axis) {
      const auto index = indices.get<int64_t>(i * extents.size() + axis);
      validate(index >= 0 && index < extents[axis], "the sparse tensor '{}' has an index out of range", result.first);
      position = position * extents[axis] + index;
    }
    std::memcpy(dense.address(position), values.address(i), dense.element_size());
  }
  result.second.tensor = source_.memory.keep(result.second.tensor);
  return result;
}

}  // namespace redpoll::onnx
