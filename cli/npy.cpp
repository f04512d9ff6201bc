#include "npy.hpp"

#include <charconv>
#include <cstring>
#include <fstream>

#include "base/error.hpp"
#include "base/strided.hpp"
#include "base/tensor_ref.hpp"
#include "import/import.hpp"
#include "npy_strings.hpp"
#include "zip.hpp"

namespace redpoll::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

bool is_numpy_type(DType dtype) { return dtype <= DType::kBool && dtype != DType::kBFloat16; }

// Such as "f4".
std::string code_of(DType dtype) {
  const char integer = is_signed_integer(dtype) ? 'i' : 'u';
  return text("{}{}", dtype == DType::kBool ? 'b' : (is_float(dtype) ? 'f' : integer), size_of(dtype));
}

// What follows `key` in the header's dictionary.
std::string_view entry(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of("'\": ", std::min(header.find(key), header.size()) + key.size());
  if (start == std::string_view::npos) fail<InputError>("its header has no '{}'", key);
  return header.substr(start);
}

DType parse_dtype(std::string_view description) {
  description = description.substr(0, description.find_first_of("'\""));
  for (int i = 0; i < kDTypeCount && !description.empty(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (is_numpy_type(dtype) && description.substr(1) == code_of(dtype)) return dtype;
  }
  fail<InputError>("it holds no plain numbers or strings");
}

// Of a description such as "<U12", or 0 if it is of no strings.
int64_t string_width(std::string_view description) {
  int64_t width = 0;
  if (description.size() > 2 && (description[1] == 'U' || description[1] == 'S'))
    std::from_chars(description.data() + 2, description.data() + description.size(), width);
  return std::max<int64_t>(width, 0);
}

Extents parse_shape(std::string_view rest) {
  Extents shape;
  while (!(rest = rest.substr(std::min(rest.find_first_not_of("(, L"), rest.size()))).starts_with(')')) {
    shape.push_back(0);
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), shape.back());
    if (error != std::errc()) fail<InputError>("its shape is malformed");
    rest.remove_prefix(end - rest.data());
  }
  return shape;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor read_npy(std::string_view bytes) {
  if (!is_npy(bytes) || bytes.size() < 12) fail<InputError>("it is no .npy file");
  const size_t size_bytes = bytes[6] == 1 ? 2 : 4;
  std::uint32_t header_size = 0;
  std::memcpy(&header_size, &bytes[8], size_bytes);
  const std::string_view header = bytes.substr(8 + size_bytes, header_size);
  const std::string_view data = bytes.substr(8 + size_bytes + header.size());

  const std::string_view description = entry(header, "descr");
  const int64_t width = string_width(description);
  const DType dtype = width == 0 ? parse_dtype(description) : (description[1] == 'U' ? DType::kUInt32 : DType::kUInt8);
  Extents shape = parse_shape(entry(header, "shape"));
  const int rank = shape.size();
  if (width > 0) shape.push_back(width);
  const auto size = static_cast<int64_t>(size_of(dtype));
  if (std::ssize(data) != checked_count(shape) * size) {
    fail<InputError>("{}{} needs {} bytes, but it has {}", name_of(dtype), to_string(shape), shape.product() * size,
                     data.size());
  }
  Layout stored{dense_strides(shape)};
  for (int axis = 0; axis < rank && entry(header, "fortran_order").starts_with("True"); ++axis) {
    stored.strides[axis] = shape.product(0, axis) * std::max<int64_t>(width, 1);
  }
  Tensor tensor(dtype, shape.to_vector());
  StridedCopy(shape, stored, {dense_strides(shape)}, size).run(data.data(), tensor.data());
  if (description.starts_with('>')) {
    const TensorRef ref(tensor);
    for (int64_t i = 0; i < ref.count(); ++i) std::reverse(ref.address(i), ref.address(i + 1));
  }
  return width > 0 ? unpad_strings(tensor) : tensor;
}

std::map<std::string, Tensor> read_npz(std::string_view bytes) {
  std::map<std::string, Tensor> arrays;
  for (const auto& [name, contents] : read_zip(bytes)) {
    try {
      arrays.emplace(printable(name.substr(0, name.rfind(".npy"))), read_npy(contents));
    } catch (const Error&) {
      rethrow_with_context(printable(name));
    }
  }
  return arrays;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const bool has_strings = tensor.dtype() == DType::kString;
  if (!has_strings && !is_numpy_type(tensor.dtype())) {
    Tensor wider(is_float(tensor.dtype()) ? DType::kFloat32 : DType::kInt8, tensor.shape());
    narrow(TensorRef(tensor).to_vector<double>().data(), static_cast<int64_t>(tensor.size()), wider.dtype(),
           wider.data(), 0);
    return write_npy(path, wider);
  }
  const Tensor stored = has_strings ? pad_strings(tensor) : tensor;
  const std::string code = has_strings
                               ? text("{}{}", stored.dtype() == DType::kUInt8 ? 'S' : 'U', stored.shape().back())
                               : code_of(tensor.dtype());
  std::string header = text("{{'descr': '<{}', 'fortran_order': False, 'shape': (", code);
  for (const int64_t extent : tensor.shape()) header += text("{}, ", extent);
  header += ")}";
  constexpr int64_t kPrefixBytes = 10;
  header.resize(round_up(std::ssize(header) + kPrefixBytes + 1, 64) - kPrefixBytes - 1, ' ');
  header += '\n';

  std::ofstream file(path, std::ios::binary);
  file << kMagic << '\1' << '\0' << static_cast<char>(header.size() & 0xFF) << static_cast<char>(header.size() >> 8)
       << header;
  file.write(static_cast<const char*>(stored.data()), static_cast<std::streamsize>(stored.bytes()));
  file.close();
  if (!file) throw std::filesystem::filesystem_error("cannot write", path, {errno, std::generic_category()});
}

}  // namespace redpoll::cli
