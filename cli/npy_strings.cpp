#include "npy_strings.hpp"

#include <algorithm>
#include <locale>

#include "base/error.hpp"
#include "base/extents.hpp"

namespace redpoll::cli {
namespace {

const auto& utf8_coding() {
  return std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
}

std::string encode_utf8(const char32_t* codes, size_t count) {
  std::u8string bytes(4 * count, 0);
  std::mbstate_t state{};
  const char32_t* read = nullptr;
  char8_t* end = nullptr;
  if (utf8_coding().out(state, codes, codes + count, read, bytes.data(), bytes.data() + bytes.size(), end) ==
      std::codecvt_base::error)
    fail<InputError>("a string is no Unicode");
  return {bytes.data(), end};
}

// Returns whether it is UTF-8. `codes` has room for as many as it has bytes.
bool decode_utf8(std::string_view string, char32_t* codes) {
  const auto* bytes = reinterpret_cast<const char8_t*>(string.data());
  std::mbstate_t state{};
  const char8_t* read = bytes;
  char32_t* end = nullptr;
  utf8_coding().in(state, bytes, bytes + string.size(), read, codes, codes + string.size(), end);
  return read == bytes + string.size();
}

}  // namespace

Tensor unpad_strings(const Tensor& padded) {
  const std::vector<int64_t> shape(padded.shape().begin(), padded.shape().end() - 1);
  const auto width = static_cast<size_t>(padded.shape().back());
  std::vector<std::string> strings;
  for (size_t first = 0; first < padded.size(); first += width) {
    std::string& string = strings.emplace_back(
        padded.dtype() == DType::kUInt8 ? std::string(static_cast<const char*>(padded.data()) + first, width)
                                        : encode_utf8(static_cast<const char32_t*>(padded.data()) + first, width));
    string.resize(string.find_last_not_of('\0') + 1);
  }
  return Tensor::from_strings(std::vector<std::string_view>(strings.begin(), strings.end()), shape);
}

Tensor pad_strings(const Tensor& strings) {
  const std::vector<std::string_view> all = strings.strings();
  size_t width = 1;
  for (const std::string_view string : all) width = std::max(width, string.size());
  std::vector<int64_t> shape = strings.shape();
  shape.push_back(static_cast<int64_t>(width));
  Tensor codes(DType::kUInt32, shape);
  size_t done = 0;
  while (done < all.size() && decode_utf8(all[done], static_cast<char32_t*>(codes.data()) + done * width)) ++done;
  if (done == all.size()) return codes;
  Tensor bytes(DType::kUInt8, shape);
  for (size_t i = 0; i < all.size(); ++i) all[i].copy(static_cast<char*>(bytes.data()) + i * width, width);
  return bytes;
}

}  // namespace redpoll::cli
