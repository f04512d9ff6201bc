#include "import/graph_lowering.hpp"

#include "base/allowance.hpp"

namespace redpoll {

Values GraphLowering::add(Origin origin, size_t outputs, FunctionRef<Values()> lowering) {
  count_structure(sizeof(Origin) + origin.op.size() + origin.node.size());
  const auto shared = std::make_shared<Origin>(std::move(origin));
  b_.set_origin(shared);
  Values results;
  try {
    results = lowering();
  } catch (const UnsupportedError& error) {
    missing_.insert(text("{} in {}", error.what(), shared->op));
  } catch (const InputError& error) {
    fail<ModelError>("{}: {}", to_string(*shared), error.what());  // Only the file's own constants were at hand.
  } catch (const Error&) {
    if (missing_.empty()) rethrow_with_context(to_string(*shared));
  }
  while (results.size() < outputs) results.push_back(b_.graph().add_value({}));
  return results;
}

void GraphLowering::finish() const {
  if (!missing_.empty()) throw UnsupportedError(join(std::vector(missing_.begin(), missing_.end()), "; "));
}

}  // namespace redpoll
