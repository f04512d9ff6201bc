#include "ir/usual_size.hpp"

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/error.hpp"
#include "base/watch.hpp"
#include "ir/dim_values.hpp"

namespace redpoll {
namespace {

// Returns false if one of the symbols has none.
bool bind_usual_sizes(const Dim& dim, std::vector<bool>& seen, DimValues& values) {
  if (dim.is_constant() || seen[dim.expr()->id]) return true;
  seen[dim.expr()->id] = true;
  if (!dim.is_symbol())
    return std::ranges::all_of(dim.expr()->operands, [&](const Dim& x) { return bind_usual_sizes(x, seen, values); });
  const std::optional<int64_t> size = usual_size_in(dim.expr()->name);
  if (size) values.bind(dim, *size);
  return size.has_value();
}

}  // namespace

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
  std::vector<bool> seen(dim.expr()->table->size());
  if (!bind_usual_sizes(dim, seen, values)) return std::nullopt;
  try {
    return values(dim);
  } catch (const Error&) {
    return std::nullopt;  // The file's own sizes need not be ones that it can run.
  }
}

}  // namespace redpoll
