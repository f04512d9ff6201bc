#include "runtime/dependencies.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace redpoll {
namespace {

// An item may no longer need a Dim that cannot be computed. If it does, it meets the error itself and is named in it.
std::optional<int64_t> value_if_any(DimValues& values, const Dim& dim) {
  try {
    return values(dim);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Dependencies::Dependencies(size_t items) : is_stale_(items, true) {}

void Dependencies::add(int item, const Dim& dim, std::optional<int64_t> value) {
  if (dim.is_constant()) return;
  const auto [position, is_new] = positions_.try_emplace(dim.expr(), sources_.size());
  if (is_new) sources_.push_back({dim, value});
  std::vector<int>& items = sources_[position->second].items;
  const auto next = std::ranges::lower_bound(items, item);
  if (next == items.end() || *next != item) items.insert(next, item);
}

const std::vector<int>& Dependencies::take_stale(DimValues& values) {
  for (Source& source : sources_) {
    const std::optional<int64_t> value = value_if_any(values, source.dim);
    if (std::exchange(source.value, value) == value) continue;
    for (const int item : source.items) is_stale_[item] = true;
  }
  stale_.clear();
  for (int item = 0; item < std::ssize(is_stale_); ++item) {
    if (std::exchange(is_stale_[item], false)) stale_.push_back(item);
  }
  return stale_;
}

}  // namespace redpoll
