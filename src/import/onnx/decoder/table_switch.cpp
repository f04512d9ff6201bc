#include "import/onnx/decoder/table_switch.hpp"

#include <numeric>

namespace redpoll::onnx {

Values TableSwitch::lower_if(Builder& b, const Operation& n) {
  const auto is_constant_value = [](const Value* x) { return x->constant.has_value(); };
  const std::optional<Shape>& elements = n[0]->elements;
  if (!elements || elements->size() != 1 || !std::ranges::all_of(n.captures(), is_constant_value)) return {};
  const Dim condition = elements->front();
  DimValues values(*b.graph().dims());
  const auto holds_at = [&](int64_t length) {
    values.bind(longest_, length);
    return values(condition) != 0;
  };
  const bool at_first = holds_at(1);
  int64_t last = 1;  // The longest for which the condition is as it is at first.
  for (int64_t beyond = INT32_MAX; beyond - last > 1;) {
    const int64_t middle = std::midpoint(last, beyond);
    (holds_at(middle) == at_first ? last : beyond) = middle;
  }
  const Dim is_short = less_equal(longest_, last);
  if (condition != (at_first ? is_short : negation(is_short))) return {};
  short_context_ = std::min(short_context_, last);
  return n.body((context_ <= last) == at_first ? "then_branch" : "else_branch")(b, n.captures());
}

}  // namespace redpoll::onnx
