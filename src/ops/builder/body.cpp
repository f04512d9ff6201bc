#include "ops/builder/body.hpp"

namespace redpoll {

Value* Body::capture(const Value& outer) {
  if (outer.constant) return builder_.constant(*outer.constant);
  Value* inner = graph_->add_input(outer.type);
  if (outer.type.shape) inner->type.shape = translate(*outer.type.shape);
  if (outer.elements) inner->elements = translate(*outer.elements);
  return inner;
}

Value* Body::parameter(Type type) {
  if (type.shape) {
    for (Dim& dim : *type.shape) dim = dim.is_constant() ? dim : builder_.new_extent();
  }
  return graph_->add_input(std::move(type));
}

Shape Body::translate(Shape outer) {
  for (Dim& dim : outer) {
    if (dim.is_constant()) continue;
    const auto [entry, is_new] = symbols_.try_emplace(dim);
    if (is_new) entry->second = graph_->dims()->symbol(dim.expr()->name, dim.lower(), dim.upper());
    dim = entry->second;
  }
  return outer;
}

}  // namespace redpoll
