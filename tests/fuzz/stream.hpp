// A fuzzer's input, read from the front. seeds.py writes the same forms.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

// Too large a block is then refused, as it is without the sanitizer, and far sooner.
extern "C" __attribute__((visibility("default"), used)) inline const char* __asan_default_options() {  // NOLINT
  return "allocator_may_return_null=1:max_allocation_size_mb=512";
}

namespace redpoll::fuzz {

/// Beyond its end it gives zeros.
class Stream {
 public:
  explicit Stream(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  template <class T>
  T next() {
    T value{};
    const std::string_view bytes = take(sizeof value);
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(&value));
    return value;
  }

  /// Reads a length of two bytes and then that many more, and repeats those throughout `target`.
  void fill(void* target, size_t size) {
    const std::string_view pattern = take(next<std::uint16_t>());
    if (size == 0) return;
    auto* bytes = static_cast<char*>(target);
    if (pattern.empty()) return static_cast<void>(std::memset(bytes, 0, size));
    for (size_t done = pattern.copy(bytes, size); done < size; done *= 2)
      std::memcpy(bytes + done, bytes, std::min(done, size - done));
  }

 private:
  std::string_view take(size_t size) {
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  std::string_view rest_;
};

}  // namespace redpoll::fuzz
