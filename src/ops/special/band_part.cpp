#include "ops/special/band_part.hpp"

namespace redpoll {

Value* band_part(Builder& b, Value* x, const Dim& below, const Dim& above) {
  return keep_diagonals(b, x, select(less(below, 0), kInt64Min, 0 - max(below, 0)),
                        select(less(above, 0), kInt64Max, above));
}

Value* keep_diagonals(Builder& b, Value* x, const Dim& first, const Dim& last) {
  validate(x->rank() >= 2, "a band needs a matrix, but the shape is {}", to_string(x->shape()));
  return b.add(std::make_shared<BandPart>(first, last), {x}, x->dtype(), x->shape());
}

void BandPart::evaluate(const Call& call) const {
  const TensorRef& out = call.output();
  const int64_t rows = out.shape[out.rank() - 2];
  const int64_t columns = out.shape.back();
  const int64_t lowest = std::clamp(call.dims(first), -rows, columns);
  const int64_t highest = std::clamp(call.dims(last), -rows, columns);
  fill_bytes(out.data, 0, out.bytes());
  for (int64_t line = 0; line < out.count() / columns; ++line) {
    const int64_t begin = std::max<int64_t>(line % rows + lowest, 0);
    const int64_t end = std::min(line % rows + highest + 1, columns);
    const int64_t start = line * columns + begin;
    count_work(16);
    if (begin < end) copy_bytes(out.address(start), call.input(0).address(start), (end - begin) * out.element_size());
  }
}

}  // namespace redpoll
