#include "import/gguf/header.hpp"

#include <bit>
#include <cstring>

#include "base/allowance.hpp"
#include "base/error.hpp"
#include "base/watch.hpp"
#include "import/import.hpp"

namespace redpoll::gguf {
namespace {

constexpr int64_t kDefaultAlignment = 32;
constexpr std::uint32_t kMaxStoredRank = 4;

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  // A count of items that each take at least so many bytes.
  int64_t count(std::string_view items, size_t least_bytes) {
    const auto number = read<uint64_t>();
    validate(number <= rest_.size() / least_bytes,
             "the GGUF file is damaged or cut short: {} {} do not fit in its last {} bytes", number, items,
             rest_.size());
    return static_cast<int64_t>(number);
  }

  std::string_view take(size_t size) {
    validate(size <= rest_.size(), "the GGUF file is cut short in its header");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::string_view string() { return take(count("bytes of text", 1)); }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
};

struct ValueType {
  std::string_view name;
  size_t bytes;  // For a string, those of its length.
  Element (*read)(Cursor&);
};

template <class Stored, class Wide = int64_t>
constexpr ValueType number_type(std::string_view name) {
  return {name, sizeof(Stored), [](Cursor& in) { return Element(static_cast<Wide>(in.read<Stored>())); }};
}

// By their numbers in the file.
constexpr std::array kValueTypes{number_type<std::uint8_t>("uint8"),
                                 number_type<std::int8_t>("int8"),
                                 number_type<std::uint16_t>("uint16"),
                                 number_type<std::int16_t>("int16"),
                                 number_type<std::uint32_t>("uint32"),
                                 number_type<std::int32_t>("int32"),
                                 number_type<float, double>("float32"),
                                 number_type<std::uint8_t, bool>("bool"),
                                 ValueType{"string", 8, [](Cursor& in) { return Element(in.string()); }},
                                 ValueType{"array"},
                                 number_type<uint64_t, uint64_t>("uint64"),
                                 number_type<int64_t>("int64"),
                                 number_type<double, double>("float64")};
constexpr std::uint32_t kStringType = 8, kArrayType = 9;

// By their numbers too. Some are no longer written.
// clang-format off
constexpr std::array kTensorTypeNames{
    "F32",        "F16",        "Q4_0",       "Q4_1",       "Q4_2",       "Q4_3",       "Q5_0",       "Q5_1",
    "Q8_0",       "Q8_1",       "Q2_K",       "Q3_K",       "Q4_K",       "Q5_K",       "Q6_K",       "Q8_K",
    "IQ2_XXS",    "IQ2_XS",     "IQ3_XXS",    "IQ1_S",      "IQ4_NL",     "IQ3_S",      "IQ2_S",      "IQ4_XS",
    "I8",         "I16",        "I32",        "I64",        "F64",        "IQ1_M",      "BF16",       "Q4_0_4_4",
    "Q4_0_4_8",   "Q4_0_8_8",   "TQ1_0",      "TQ2_0",      "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4",
    "NVFP4",      "Q1_0",       "Q2_0",       "F8_E4M3"};
// clang-format on

std::uint32_t read_version(Cursor& in) {
  validate(in.take(4) == "GGUF", "this is no GGUF file");
  const auto version = in.read<std::uint32_t>();
  if (version != 0 && version % (1 << 24) == 0) refuse_missing({"big-endian GGUF files"});
  if (version != 2 && version != 3) refuse_missing({text("version {} of GGUF", version)});
  return version;
}

Field read_field(Cursor& in, std::string_view key) {
  Field field{in.read<std::uint32_t>(), false, 1};
  field.is_array = field.type == kArrayType;
  if (field.is_array) field.type = in.read<std::uint32_t>();
  if (field.type == kArrayType) refuse_missing({text("an array of arrays, in the key '{}'", printable(key))});
  if (field.type >= kValueTypes.size())
    fail<ModelError>("the key '{}' has the unknown type {}", printable(key), field.type);
  const size_t bytes = kValueTypes[field.type].bytes;
  if (field.is_array) field.count = in.count("elements", bytes);
  const std::string_view start = in.rest();
  if (field.type != kStringType) in.take(field.count * bytes);
  for (int64_t i = 0; field.type == kStringType && i < field.count; ++i) {
    in.string();
    count_work(8);
  }
  field.bytes = start.substr(0, start.size() - in.rest().size());
  return field;
}

// Its offset comes next.
StoredTensor read_tensor(Cursor& in, const MappedFile* file) {
  StoredTensor tensor{.name = in.string(), .file = file};
  const auto rank = in.read<std::uint32_t>();
  if (rank > kMaxStoredRank) fail<ModelError>("the tensor '{}' cannot have {} axes", printable(tensor.name), rank);
  std::vector<int64_t> shape(rank);
  for (int64_t axis = rank, count = 1; axis-- > 0;) {
    const int64_t extent = shape[axis] = in.read<int64_t>();
    if (extent < 0) fail<ModelError>("the tensor '{}' cannot have an extent of {}", printable(tensor.name), extent);
    count = checked_mul(count, std::max<int64_t>(extent, 1));
  }
  tensor.shape = Extents(shape);
  const auto type = in.read<std::uint32_t>();
  tensor.type_name = type < kTensorTypeNames.size() ? kTensorTypeNames[type] : text("number {}", type);
  tensor.type = find_block_type(tensor.type_name);
  return tensor;
}

int64_t stored_bytes(const StoredTensor& tensor) {
  const int64_t length = tensor.shape.empty() ? 1 : tensor.shape.back();
  validate(length % tensor.type->weights == 0, "the rows of '{}' have {} weights, but a block of {} has {}",
           printable(tensor.name), length, tensor.type_name, tensor.type->weights);
  return checked_mul(tensor.shape.product() / tensor.type->weights, tensor.type->bytes);
}

}  // namespace

void Field::for_each(FunctionRef<void(const Element&)> visit) const {
  Cursor in(bytes);
  for (int64_t i = 0; i < count; ++i) visit(kValueTypes[type].read(in));
}

Element Field::scalar() const {
  Cursor in(bytes);
  return kValueTypes[type].read(in);
}

std::string_view Field::type_name() const { return kValueTypes[type].name; }

Header parse_header(std::string_view bytes, const MappedFile* file) {
  constexpr size_t kLeastTensorBytes = 24, kLeastFieldBytes = 13;
  constexpr size_t kBytesPerEntry = 256;  // With its nodes in the maps and sets that hold it.
  Cursor in(bytes);
  Header header{read_version(in)};
  const int64_t tensors = in.count("tensors", kLeastTensorBytes);
  const int64_t fields = in.count("keys", kLeastFieldBytes);
  if (tensors + fields > kMaxNodes)
    fail<LimitError>("the GGUF file has {} keys and tensors, and the limit is {}", tensors + fields, kMaxNodes);
  count_structure((tensors + fields) * kBytesPerEntry);
  for (int64_t i = 0; i < fields; ++i) {
    const std::string_view key = in.string();
    if (!header.fields.emplace(key, read_field(in, key)).second)
      fail<ModelError>("the key '{}' occurs twice", printable(key));
  }
  const int64_t alignment = size_in(header.fields, "general.alignment", kDefaultAlignment);
  validate(std::has_single_bit(static_cast<uint64_t>(alignment)), "the alignment of {} is no power of two", alignment);

  std::vector<int64_t> offsets;
  for (int64_t i = 0; i < tensors; ++i) {
    header.tensors.push_back(read_tensor(in, file));
    offsets.push_back(in.read<int64_t>());
  }
  const int64_t header_bytes = std::ssize(bytes) - std::ssize(in.rest());
  const int64_t start = round_up(header_bytes, alignment);
  for (int64_t i = 0, end = start; i < tensors; ++i) {
    StoredTensor& tensor = header.tensors[i];
    validate(offsets[i] >= end - start && offsets[i] % alignment == 0,
             "the tensor '{}' is misaligned, or starts before the end of the one before it", printable(tensor.name));
    const int64_t size = tensor.type != nullptr ? stored_bytes(tensor) : 0;
    end = checked_add(checked_add(start, offsets[i]), size);
    validate(end <= std::ssize(bytes), "the GGUF file is cut short: it has {} bytes, but the tensor '{}' ends at {}",
             bytes.size(), printable(tensor.name), end);
    tensor.bytes = bytes.substr(end - size, size);
  }
  if (file != nullptr) file->release(bytes.substr(0, header_bytes));
  return header;
}

int64_t size_from(std::string_view key, const Element& element) {
  uint64_t size = UINT64_MAX;
  if (const auto* number = std::get_if<int64_t>(&element)) size = *number;
  if (const auto* number = std::get_if<uint64_t>(&element)) size = *number;
  validate(size <= INT32_MAX, "the key '{}' must be an integer from 0 to {}", key, INT32_MAX);
  return static_cast<int64_t>(size);
}

int64_t size_in(const Fields& fields, std::string_view key, int64_t absent) {
  const auto found = fields.find(key);
  if (found == fields.end()) return absent;
  validate(!found->second.is_array, "the key '{}' cannot be an array", key);
  return size_from(key, found->second.scalar());
}

std::string_view string_in(const Fields& fields, std::string_view key) {
  const auto found = fields.find(key);
  if (found == fields.end()) return {};
  validate(!found->second.is_array && found->second.type == kStringType, "the key '{}' must be a string", key);
  return std::get<std::string_view>(found->second.scalar());
}

}  // namespace redpoll::gguf
