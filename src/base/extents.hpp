// Concrete shapes, strides and coordinates, held without allocation.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.hpp"

namespace redpoll {

/// Real models stop at rank 6; lowering Tile doubles that.
inline constexpr int kMaxRank = 12;

/// Throws LimitError if `rank` exceeds kMaxRank.
void check_rank(size_t rank);

/// One integer per axis.
class Extents {
 public:
  Extents() = default;
  Extents(std::initializer_list<int64_t> values) : Extents(std::span(values.begin(), values.size())) {}
  explicit Extents(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }
  static Extents filled(int size, int64_t value) {
    Extents result;
    for (int i = 0; i < size; ++i) result.push_back(value);
    return result;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t operator[](int axis) const { return values_[axis]; }
  int64_t& operator[](int axis) { return values_[axis]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t& back() { return values_[size_ - 1]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }

  void clear() { size_ = 0; }
  void pop_back() { --size_; }
  void push_back(int64_t value) {
    if (size_ == kMaxRank) check_rank(kMaxRank + 1);
    values_[size_++] = value;
  }

  /// The axes in [first, last).
  Extents sub(int first, int last) const { return Extents(std::span(begin() + first, begin() + last)); }

  /// The product over the axes in [first, last). Shapes are checked for overflow when they are made.
  int64_t product(int first, int last) const {
    int64_t result = 1;
    for (int axis = first; axis < last; ++axis) result *= values_[axis];
    return result;
  }
  int64_t product() const { return product(0, size_); }

  std::vector<int64_t> to_vector() const { return {begin(), end()}; }
  bool operator==(const Extents& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

 private:
  std::array<int64_t, kMaxRank> values_{};
  int size_ = 0;
};

/// The element count. Throws InputError for a negative extent, and LimitError if the nonzero extents multiply to
/// more than any memory holds, so that arithmetic on a checked shape's strides and byte sizes cannot overflow.
int64_t checked_count(std::span<const int64_t> shape);

/// The strides, in elements, of a dense row-major array.
Extents dense_strides(const Extents& shape);

/// The strides that read a dense array of `shape` as if it were broadcast to `rank` axes.
Extents broadcast_strides(const Extents& shape, int rank);

/// Moves `index` to the next position of `shape` in row-major order. After the last, returns to zero with false.
inline bool advance(Extents& index, const Extents& shape) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

inline int64_t dot(const Extents& index, const Extents& strides) {
  int64_t sum = 0;
  for (int axis = 0; axis < index.size(); ++axis) sum += index[axis] * strides[axis];
  return sum;
}

/// The coordinates of element number `position`.
Extents unravel(int64_t position, const Extents& shape);

/// A shape seen as [outer, length, inner] around one axis.
struct AxisSplit {
  AxisSplit(const Extents& shape, int axis)
      : outer(shape.product(0, axis)), length(shape[axis]), inner(shape.product(axis + 1, shape.size())) {}

  /// How many one-dimensional lines run along the axis.
  int64_t lines() const { return outer * inner; }
  /// The first element of a line, whose others follow at steps of `inner`.
  int64_t start(int64_t line) const { return line / inner * length * inner + line % inner; }

  int64_t outer, length, inner;
};

/// Such as "[1, 3, 224, 224]".
std::string to_string(std::span<const int64_t> values);

}  // namespace redpoll
