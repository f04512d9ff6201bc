#include "ir/usual_size.hpp"

#include <charconv>
#include <set>

#include "base/error.hpp"
#include "base/watch.hpp"
#include "ir/dim_values.hpp"

namespace redpoll {

std::string with_usual_size(std::string_view name, int64_t size) { return text("{}@{}", name, size); }

std::optional<int64_t> usual_size_in(std::string_view name) {
  const size_t mark = name.rfind('@');
  int64_t size = 0;
  if (mark != std::string_view::npos) std::from_chars(name.data() + mark + 1, name.data() + name.size(), size);
  return size > 0 ? std::optional(size) : std::nullopt;
}

std::optional<int64_t> usual_value(const Dim& dim) {
  if (dim.is_constant()) return dim.constant();
  count_work(static_cast<int64_t>(dim.expr()->table->size()));
  DimValues values(*dim.expr()->table);
  std::set<Dim, DimOrder> seen;
  for (Shape pending{dim}; !pending.empty();) {
    const Dim next = pending.back();
    pending.pop_back();
    if (next.is_constant() || !seen.insert(next).second) continue;
    pending.insert(pending.end(), next.expr()->operands.begin(), next.expr()->operands.end());
    if (!next.is_symbol()) continue;
    const std::optional<int64_t> size = usual_size_in(next.expr()->name);
    if (!size) return std::nullopt;
    values.bind(next, *size);
  }
  try {
    return values(dim);
  } catch (const Error&) {
    return std::nullopt;  // The file's own sizes need not be ones that it can run.
  }
}

}  // namespace redpoll
