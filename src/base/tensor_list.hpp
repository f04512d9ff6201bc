#pragma once

#include <redpoll/tensor.hpp>

#include <atomic>

#include "base/arithmetic.hpp"

namespace redpoll {

/// The items of a sequence. A list never changes: an edit gives a new one that shares all but a path of a balanced tree
/// with it. So a loop may carry a sequence, and edit it anywhere, at a cost that hardly depends on its length.
class TensorList {
 public:
  struct Node;
  using Tree = std::shared_ptr<const Node>;

  explicit TensorList(Tree root) : root_(std::move(root)) {}
  explicit TensorList(std::vector<Tensor> items);
  ~TensorList() { delete items_.load(); }
  TensorList(const TensorList&) = delete;
  TensorList& operator=(const TensorList&) = delete;

  /// Throws InputError unless `data` is a sequence.
  static const TensorList& of(const Data& data);

  int64_t size() const;
  const Tensor& operator[](int64_t position) const;

  /// Whether MemoryBudget::owns_elements holds for each item.
  bool owns_elements() const;

  /// All of them. The first call costs time in proportion to their number.
  const std::vector<Tensor>& items() const;

  /// These give sequences. The position must be that of an item, or for `with` that after the last.
  Data with(int64_t position, Tensor item) const;
  Data without(int64_t position) const;
  Data replacing(int64_t position, Tensor item) const;

 private:
  static Data sequence_of(Tree root);

  Tree root_;                                                        // Null if there are no items.
  mutable std::atomic<const std::vector<Tensor>*> items_ = nullptr;  // Owned.
};

}  // namespace redpoll
