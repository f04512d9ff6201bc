#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/dim_values.hpp"

namespace redpoll {

/// Tells which of some numbered items are stale, because a Dim that they depend on has a new value. Many items share
/// few Dims, so finding out costs little more than there are stale items. At first every item is stale.
class Dependencies {
 public:
  explicit Dependencies(size_t items);

  /// A constant is ignored, and so is a pair that is known. `value` is the Dim's at present, if it has one yet.
  void add(int item, const Dim& dim, std::optional<int64_t> value = std::nullopt);

  /// The items that have become stale since the last call, in order. The result lasts until the next call.
  const std::vector<int>& take_stale(DimValues& values);

 private:
  struct Source {
    Dim dim;
    std::optional<int64_t> value;
    std::vector<int> items;  // In order.
  };

  std::vector<Source> sources_;
  std::unordered_map<const DimExpr*, size_t> positions_;
  std::vector<char> is_stale_;
  std::vector<int> stale_;
};

}  // namespace redpoll
