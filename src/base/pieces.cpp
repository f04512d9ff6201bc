#include "base/pieces.hpp"

namespace redpoll {

void detail::copy_long(void* target, const void* source, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kPieceBytes) {
    copy_bytes(static_cast<std::byte*>(target) + done, static_cast<const std::byte*>(source) + done,
               std::min(kPieceBytes, bytes - done));
  }
}

void detail::fill_long(void* target, int value, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kPieceBytes)
    fill_bytes(static_cast<std::byte*>(target) + done, value, std::min(kPieceBytes, bytes - done));
}

}  // namespace redpoll
