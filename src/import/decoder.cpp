#include "import/decoder.hpp"

namespace redpoll {

DecoderInputs DecoderInputs::add_to(Graph& graph) {
  DimTable& dims = *graph.dims();
  const Dim batch = dims.symbol("batch", 1);
  const Dim tokens = dims.symbol("tokens", 1);
  const auto input = [&](Shape shape) { return graph.add_input(Type::tensor(DType::kInt64, std::move(shape))); };
  return {input({batch, tokens}), input({batch, tokens}), input({dims.symbol("wanted")}),
          input({batch, dims.symbol("longest", 1)})};
}

}  // namespace redpoll
