// A sparse tensor is a tree. Each level runs along an axis, or along an axis of the blocks that the tensor is cut into,
// and has either every index or, under each node of the level above, a listed few.
#include "import/tflite/sparse.hpp"

#include <cstring>
#include <numeric>

namespace redpoll::tflite {
namespace {

struct Axis {
  int64_t extent;
  int64_t stride;
};

std::vector<int64_t> read_indices(FileReader& reader, schema::Indices type, const void* table) {
  if (table == nullptr) return {};
  if (type == schema::Indices::Ints) return reader.integers(static_cast<const schema::Ints*>(table)->values());
  if (type == schema::Indices::Shorts) return reader.integers(static_cast<const schema::Shorts*>(table)->values());
  validate(type == schema::Indices::Bytes, "a sparse tensor has indices of an unknown type");
  return reader.integers(static_cast<const schema::Bytes*>(table)->values());
}

// The axis of each level.
std::vector<Axis> level_axes(FileReader& reader, const schema::Sparsity& sparsity, const Extents& shape) {
  const std::vector<int64_t> order = reader.integers(sparsity.order());
  const std::vector<int64_t> blocked = reader.integers(sparsity.blocked_axes());
  check_rank(blocked.size());
  std::vector<int64_t> numbers(shape.size() + blocked.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  validate(std::ranges::is_permutation(order, numbers), "the levels of a sparse tensor do not match its axes");

  std::vector<Axis> axes;
  for (int axis = 0; axis < shape.size(); ++axis) axes.push_back({shape[axis], dense_strides(shape)[axis]});
  for (const int64_t axis : blocked) {
    const int64_t level = std::ranges::find(order, std::ssize(axes)) - order.begin();
    const int64_t block = entry_of(sparsity.levels(), level, "level").dense_size();
    validate(axis >= 0 && axis < shape.size() && block > 0 && axes[axis].extent % block == 0,
             "the blocks of a sparse tensor do not divide it");
    axes.push_back({block, axes[axis].stride});
    axes[axis] = {axes[axis].extent / block, axes[axis].stride * block};
  }
  std::vector<Axis> result;
  for (const int64_t axis : order) result.push_back(axes[axis]);
  return result;
}

// From the places of the nodes above a level to those of its own.
std::vector<int64_t> descend(FileReader& reader, const schema::Level& level, const Axis& axis,
                             const std::vector<int64_t>& parents, const MemoryBudget& memory) {
  std::vector<int64_t> places;
  if (level.is_compressed() != 0 && level.is_compressed() != 1)
    fail<UnsupportedError>("sparse tensors of the form {}", int{level.is_compressed()});
  if (level.is_compressed() == 0) {
    validate(level.dense_size() == axis.extent, "a level of a sparse tensor does not match its axis");
    memory.check_possible(std::ssize(parents) * axis.extent * static_cast<int64_t>(sizeof(int64_t)));
    for (const int64_t parent : parents) {
      for (int64_t i = 0; i < axis.extent; ++i) places.push_back(parent + i * axis.stride);
    }
    return places;
  }
  const std::vector<int64_t> segments = read_indices(reader, level.segments_type(), level.segments());
  const std::vector<int64_t> indices = read_indices(reader, level.indices_type(), level.indices());
  validate(segments.size() == parents.size() + 1 && std::ranges::is_sorted(segments) && segments[0] == 0 &&
               segments.back() <= std::ssize(indices),
           "the segments of a sparse tensor do not match its indices");
  for (size_t i = 0; i < parents.size(); ++i) {
    validate(segments[i + 1] - segments[i] <= axis.extent, "a sparse tensor repeats an index");
    for (int64_t k = segments[i]; k < segments[i + 1]; ++k) {
      validate(indices[k] >= 0 && indices[k] < axis.extent, "a sparse tensor has the index {}", indices[k]);
      places.push_back(parents[i] + indices[k] * axis.stride);
    }
  }
  return places;
}

}  // namespace

Tensor densify(FileReader& reader, const schema::Sparsity& sparsity, const Tensor& values,
               const std::vector<int64_t>& shape, const MemoryBudget& memory) {
  validate(checked_count(shape) > 0, "a sparse tensor is empty");
  std::vector<int64_t> places{0};
  int64_t level = 0;
  for (const Axis& axis : level_axes(reader, sparsity, Extents(shape)))
    places = descend(reader, entry_of(sparsity.levels(), level++, "level"), axis, places, memory);
  validate(places.size() <= values.size(), "a sparse tensor has {} values for {} places", values.size(), places.size());

  Tensor dense = memory.tensor(values.dtype(), shape);
  std::memset(dense.data(), 0, dense.bytes());
  const TensorRef from(values);
  const TensorRef to(dense);
  for (int64_t i = 0; i < std::ssize(places); ++i)
    std::memcpy(to.address(places[i]), from.address(i), to.element_size());
  return dense;
}

}  // namespace redpoll::tflite
