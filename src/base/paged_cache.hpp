// The keys and values that a language model keeps for one sequence.
//
// A cache is a list of pages, each with kPageTokens positions of every layer. So it grows without moving, and copies
// share the pages that neither has written to since.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/dtype.hpp"
#include "base/memory.hpp"

namespace redpoll {

inline constexpr int64_t kPageTokens = 64;

/// One layer's part of a page. Each head has its keys as [key size][kPageTokens], and then its values as
/// [kPageTokens][value size]. Both are thus the right operand of a GEMM just as they lie.
struct CacheLayer {
  int64_t element_bytes() const { return static_cast<int64_t>(size_of(dtype)); }
  int64_t head_bytes() const { return (key_size + value_size) * kPageTokens * element_bytes(); }

  DType dtype;  ///< float16 or float32.
  int64_t heads;
  int64_t key_size;
  int64_t value_size;
  int64_t offset = 0;  ///< In bytes. CacheLayout sets it.
};

class CacheLayout {
 public:
  /// Gives the layer its place in each page. Throws ModelError unless its sizes are positive.
  CacheLayer add(CacheLayer layer);

  int64_t page_bytes() const { return page_bytes_; }

 private:
  int64_t page_bytes_ = 0;
};

/// The tokens that one sequence has in one run: `count` of them, from position `start` on.
struct Segment {
  /// The first element of a position's key, whose others follow at steps of kPageTokens.
  std::byte* key(const CacheLayer& layer, int64_t head, int64_t position) const {
    return head_in_page(layer, head, position) + position % kPageTokens * layer.element_bytes();
  }

  /// The same of its value, whose elements are adjacent.
  std::byte* value(const CacheLayer& layer, int64_t head, int64_t position) const {
    return head_in_page(layer, head, position) +
           (layer.key_size * kPageTokens + position % kPageTokens * layer.value_size) * layer.element_bytes();
  }

  std::byte* head_in_page(const CacheLayer& layer, int64_t head, int64_t position) const {
    return static_cast<std::byte*>(pages[position / kPageTokens].get()) + layer.offset + head * layer.head_bytes();
  }

  int64_t end() const { return start + count; }

  std::span<const std::shared_ptr<void>> pages;
  int64_t start;
  int64_t count;
};

/// A run's tokens, counted through all the rows of its batch, belong to these in order.
using Segments = std::span<const Segment>;

/// Memory for pages that the host cannot address. Such a page is a handle, which only its backend can follow.
class PageStore {
 public:
  /// A copy of `original`, unless that is null. Throws LimitError.
  virtual std::shared_ptr<void> new_page(const void* original) = 0;

 protected:
  ~PageStore() = default;
};

class PagedCache {
 public:
  int64_t length() const { return length_; }

  /// Makes room for `count` more positions, in pages that no copy shares. Throws LimitError.
  void reserve(int64_t count, const CacheLayout& layout, const MemoryBudget& memory, PageStore* store = nullptr);

  /// The next `count` positions, for which there must be room. They count as written from here on.
  Segment extend(int64_t count);

  /// Frees the pages that are then empty.
  void truncate(int64_t length);

 private:
  std::vector<std::shared_ptr<void>> pages_;
  int64_t length_ = 0;
};

}  // namespace redpoll
