#include "base/pieces.hpp"

namespace redpoll {

void detail::copy_long(void* target, const void* source, int64_t bytes) {
  constexpr int64_t kPieceBytes = kMaxUncountedCycles * kCopiedBytesPerCycle;
  for (int64_t done = 0; done < bytes; done += kPieceBytes) {
    copy_bytes(static_cast<std::byte*>(target) + done, static_cast<const std::byte*>(source) + done,
               std::min(kPieceBytes, bytes - done));
  }
}

void fill_bytes(void* target, int value, int64_t bytes) {
  in_pieces(bytes, 1,
            [&](int64_t first, int64_t count) { std::memset(static_cast<std::byte*>(target) + first, value, count); });
}

}  // namespace redpoll
