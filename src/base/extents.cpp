#include "base/extents.hpp"

#include "base/error.hpp"

namespace redpoll {

void fail_overflow() { fail<LimitError>("a size does not fit in 64 bits"); }

void check_rank(size_t rank) {
  if (rank > kMaxRank) fail<LimitError>("a tensor has {} axes, and the limit is {}", rank, kMaxRank);
}

int64_t checked_count(std::span<const int64_t> shape) {
  constexpr int64_t kMaxCount = int64_t{1} << 56;
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail<InputError>("the shape {} has a negative extent", to_string(shape));
    empty = empty || extent == 0;
    if (extent > 0 && (__builtin_mul_overflow(count, extent, &count) || count > kMaxCount)) {
      fail<LimitError>("a tensor of shape {} is too large for any memory", to_string(shape));
    }
  }
  return empty ? 0 : count;
}

Extents dense_strides(const Extents& shape) {
  Extents strides = shape;
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Extents broadcast_strides(const Extents& shape, int rank) {
  const Extents dense = dense_strides(shape);
  Extents strides = Extents::filled(rank - shape.size(), 0);
  for (int axis = 0; axis < shape.size(); ++axis) strides.push_back(shape[axis] == 1 ? 0 : dense[axis]);
  return strides;
}

Extents unravel(int64_t position, const Extents& shape) {
  Extents index = Extents::filled(shape.size(), 0);
  for (int axis = shape.size() - 1; axis >= 0 && position > 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

std::string to_string(std::span<const int64_t> values) {
  std::vector<std::string> parts;
  for (const int64_t value : values) parts.push_back(std::to_string(value));
  return "[" + join(parts) + "]";
}

}  // namespace redpoll
