#include "import/tflite/tensor_reader.hpp"

#include <cmath>
#include <cstring>

#include "base/packed_elements.hpp"
#include "import/tflite/fields.hpp"
#include "import/tflite/sparse.hpp"

namespace redpoll::tflite {
namespace {

struct ElementType {
  DType dtype;
  TensorDef::Kind kind = TensorDef::Kind::kNumbers;
  std::string_view missing;
};

constexpr ElementType lacking(std::string_view what) { return {DType::kUInt8, TensorDef::Kind::kNumbers, what}; }

// By the file's number.
constexpr ElementType kElementTypes[] = {{DType::kFloat32},
                                         {DType::kFloat16},
                                         {DType::kInt32},
                                         {DType::kUInt8},
                                         {DType::kInt64},
                                         {DType::kString},
                                         {DType::kBool},
                                         {DType::kInt16},
                                         {DType::kUInt64, TensorDef::Kind::kComplex},
                                         {DType::kInt8},
                                         {DType::kFloat64},
                                         lacking("complex128"),
                                         {DType::kUInt64},
                                         {DType::kInt32, TensorDef::Kind::kHandle},
                                         lacking("variant tensors"),
                                         {DType::kUInt32},
                                         {DType::kUInt16},
                                         {DType::kInt4},
                                         {DType::kBFloat16},
                                         {DType::kInt2},
                                         {DType::kUInt4},
                                         {DType::kFloat8E4M3FN},
                                         {DType::kFloat8E5M2}};

int64_t stored_bits(DType dtype) { return dtype == DType::kBool ? 8 : bits_of(dtype); }

// A count, the offset of each string and of their end, and the bytes. The numbers are int32.
Tensor read_strings(std::string_view stored, const TensorDef& def, const MemoryBudget& memory) {
  const auto number = [&](size_t index) -> size_t {
    validate(index < stored.size() / 4, "the strings of the tensor '{}' are cut short", def.name);
    std::uint32_t value = 0;
    std::memcpy(&value, &stored[4 * index], 4);
    return value;
  };
  std::vector<std::string_view> strings;
  for (size_t i = 1; i <= number(0); ++i) {
    validate(number(i) <= number(i + 1) && number(i + 1) <= stored.size(), "a string lies outside the tensor '{}'",
             def.name);
    strings.push_back(stored.substr(number(i), number(i + 1) - number(i)));
  }
  validate(std::ssize(strings) == checked_count(def.shape), "the tensor '{}' of shape {} has {} strings", def.name,
           to_string(def.shape), strings.size());
  return memory.strings(strings, def.shape);
}

}  // namespace

std::optional<DType> dtype_numbered(int8_t number) {
  return number >= 0 && number < std::ssize(kElementTypes) ? std::optional(kElementTypes[number].dtype) : std::nullopt;
}

FileReader::FileReader(const ModelSource& source, const schema::Model& file)
    : source_(source), file_(file), allowance_(uint64_t{4} * source.bytes.size() + (1 << 20)) {}

void FileReader::charge(size_t count) {
  validate(count <= allowance_, "the file's lists overlap far more than those of a model do");
  allowance_ -= count;
}

std::string FileReader::name(const flatbuffers::String* raw) {
  if (raw == nullptr) return {};
  charge(raw->size());
  return printable({raw->c_str(), raw->size()});
}

std::string_view FileReader::bytes(const flatbuffers::Vector<uint8_t>* list, uint64_t offset, uint64_t size) const {
  if (offset <= 1)
    return list != nullptr ? std::string_view(reinterpret_cast<const char*>(list->data()), list->size()) : "";
  validate(offset <= source_.bytes.size() && size <= source_.bytes.size() - offset,
           "{} bytes at offset {} lie beyond the end of the file; it may be cut short", size, offset);
  return source_.bytes.substr(offset, size);
}

TensorDef FileReader::describe(const schema::Tensor& tensor) {
  TensorDef def{
      .name = name(tensor.name()), .shape = integers(tensor.shape()), .signature = integers(tensor.signature())};
  check_rank(def.shape.size());
  if (std::ranges::any_of(def.shape, [](int64_t extent) { return extent < -1; }))
    fail<ModelError>("the tensor '{}' has the shape {}", def.name, to_string(def.shape));
  if (def.signature.size() != def.shape.size()) def.signature = def.shape;
  for (int64_t& extent : def.shape) extent = std::abs(extent);
  if (!dtype_numbered(tensor.type())) {
    def.missing = text("element type {}", int{tensor.type()});
    return def;
  }
  const ElementType& type = kElementTypes[tensor.type()];
  def.encoding.dtype = type.dtype;
  def.kind = type.kind;
  def.missing = tensor.external_buffer() != 0 ? "weights in other files" : type.missing;
  if (def.missing.empty()) def.missing = find_unknown_field(file_, tensor);
  if (tensor.quantization() != nullptr) read_quantization(*tensor.quantization(), def);
  return def;
}

void FileReader::read_quantization(const schema::Quantization& stored, TensorDef& def) {
  if (stored.details_type() == schema::Details::Blockwise) return;
  if (stored.details_type() != schema::Details::NONE) def.missing = "custom or multi-axis quantization";
  const DType dtype = def.encoding.dtype;
  if (stored.scales() == nullptr || stored.scales()->size() == 0) return;
  charge(stored.scales()->size());
  Quantization result{{stored.scales()->begin(), stored.scales()->end()}, integers(stored.zero_points())};
  const size_t count = result.scales.size();
  // A scale of 0 stands for none. Several on a wide integer are a bias's, which follow from its operator's.
  if ((count == 1 && result.scales[0] == 0) || (count > 1 && bits_of(dtype) >= 32)) return;
  if (result.zero_points.size() <= 1)
    result.zero_points.resize(count, result.zero_points.empty() ? 0 : result.zero_points[0]);
  if (count > 1) result.axis = stored.axis();
  if (!is_integer(dtype)) return;

  validate(
      result.zero_points.size() == count && (count == 1 || (result.axis >= 0 && result.axis < std::ssize(def.shape) &&
                                                            def.shape[result.axis] == std::ssize(result.scales))),
      "the scales or zero points of the tensor '{}' do not fit its shape", def.name);
  const int64_t lowest = lowest_integer(dtype);
  const uint64_t highest = highest_integer(dtype);
  for (size_t i = 0; i < count; ++i) {
    const int64_t zero = result.zero_points[i];
    validate(std::isfinite(result.scales[i]) && result.scales[i] >= 0 && zero >= lowest &&
                 std::cmp_less_equal(zero, highest),
             "the tensor '{}' has the scale {} and the zero point {}", def.name, result.scales[i], zero);
  }
  def.encoding.quantization = std::make_shared<Quantization>(std::move(result));
}

void FileReader::read_blocks(const schema::Subgraph& graph, const schema::Tensor& tensor, TensorDef& def) {
  const schema::Quantization* quantization = tensor.quantization();
  if (quantization == nullptr || quantization->details_type() != schema::Details::Blockwise) return;
  const schema::Blockwise* stored = quantization->details_as_Blockwise();
  if (stored == nullptr) fail<ModelError>("the tensor '{}' does not describe its blocks", def.name);
  std::vector<int64_t> extents = integers(stored->shape());
  const bool has_shape = !extents.empty();
  const DType dtype = def.encoding.dtype;
  // Without a shape, blocks run along the rows of a matrix, and files name either axis.
  const bool is_along_rows = def.shape.size() == 2 && (quantization->axis() == 0 || quantization->axis() == 1);
  if (!is_integer(dtype) || bits_of(dtype) > 8 || (!has_shape && !is_along_rows)) {
    def.missing = "blocks of wide elements, or of no stated shape outside a matrix";
    return;
  }
  if (!has_shape) extents = {1, stored->size()};
  validate(extents.size() == def.shape.size() && std::ranges::min(extents) >= 1, "the tensor '{}' has blocks of {}",
           def.name, to_string(extents));
  const auto parameter = [&](int64_t index) {
    const schema::Tensor& entry = entry_of(graph.tensors(), index, "tensor");
    const std::optional<Tensor> numbers = elements(entry, describe(entry));
    if (!numbers) fail<ModelError>("the scales or zero points of the tensor '{}' are no constant", def.name);
    return *numbers;
  };
  def.blocks = {extents, parameter(stored->scales())};
  // The first files with blocks had no zero points, and left that field at 0.
  if (stored->zero_points() >= (has_shape ? 0 : 1)) def.blocks->zero_points = parameter(stored->zero_points());
}

std::optional<Tensor> FileReader::elements(const schema::Tensor& tensor, const TensorDef& def) {
  if (tensor.buffer() == 0 || !def.missing.empty()) return std::nullopt;
  const schema::Buffer& buffer = entry_of(file_.buffers(), tensor.buffer(), "buffer");
  const std::string_view stored = bytes(buffer.data(), buffer.offset(), buffer.size());
  const DType dtype = def.encoding.dtype;
  if (dtype == DType::kString) {
    charge(stored.size());
    return stored.empty() ? std::nullopt : std::optional(read_strings(stored, def, source_.memory));
  }
  if (tensor.sparsity() != nullptr) {
    const int64_t capacity = std::ssize(stored) * 8 / stored_bits(dtype);
    return densify(*this, *tensor.sparsity(), unpack(stored, dtype, {capacity}), def.shape, source_.memory);
  }
  if (stored.empty()) return std::nullopt;
  const int64_t count = checked_count(def.shape);
  const auto [entry, is_new] = shared_.try_emplace({tensor.buffer(), dtype, count});
  if (is_new) {
    const int64_t needed = div_up(checked_mul(count, stored_bits(dtype)), 8);
    validate(needed <= std::ssize(stored), "the tensor '{}' needs {} bytes, but has {}", def.name, needed,
             stored.size());
    const std::optional<Tensor> mapped = source_.map(dtype, def.shape, stored.substr(0, needed));
    entry->second = mapped ? *mapped : unpack(stored.substr(0, needed), dtype, def.shape);
  }
  return Tensor(dtype, def.shape, entry->second.data(), entry->second.owner());
}

Tensor FileReader::unpack(std::string_view stored, DType dtype, std::vector<int64_t> shape) const {
  Tensor tensor = source_.memory.tensor(dtype, std::move(shape));
  const std::span target(static_cast<uint8_t*>(tensor.data()), tensor.bytes());
  source_.take(stored.substr(0, target.size()), target.data());
  if (dtype == DType::kBool) {
    for (uint8_t& flag : target) flag = flag != 0 ? 1 : 0;
  }
  if (elements_per_byte(dtype) > 1) unpack_elements(tensor.data(), tensor);
  return tensor;
}

}  // namespace redpoll::tflite
