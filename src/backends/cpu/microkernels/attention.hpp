// What the microkernels of attention take. See Microkernels for the functions.
#pragma once

#include <redpoll/tensor.hpp>

#include <array>
#include <cstdint>
#include <span>

namespace redpoll::cpu {

/// A mask over rows of scores. It either adds to them, or replaces some.
struct ScoreMask {
  const float* addends;       ///< Null for one that replaces.
  const std::uint8_t* flags;  ///< `fill` replaces each score whose flag equals `replaces_where`.
  bool replaces_where;
  float fill;
  std::int64_t row_stride;
  bool is_scalar;  ///< Within a row.
};

/// Rows of products of queries and keys.
struct Scores {
  float* data;
  std::int64_t rows;
  std::int64_t length;
  std::int64_t stride;  ///< At least a vector more than the length.
  float scale;
  float cap;  ///< 0 for none.
  std::span<const ScoreMask> masks;

  /// Row i sees the columns in [from + i, to + i).
  std::int64_t from;
  std::int64_t to;
};

/// The state of a softmax over part of a row: the weights are exp(score - highest), and add up to `total`.
struct RowWeights {
  float highest;
  float total;
};

/// Rows whose elements are adjacent.
template <class T>
struct Rows {
  T* data;
  std::int64_t stride;
};

/// A right operand, K by N, of float16 or float32, whose rows are dense.
struct CachedMatrix {
  DType dtype;
  const void* data;
  std::int64_t k;
  std::int64_t n;
  std::int64_t stride;                  ///< In elements.
  std::array<const void*, 2> upcoming;  ///< Such matrices that will be needed soon, to prefetch.
};

/// The angles for one row of a rotary embedding.
struct Angles {
  const float* cosines;
  const float* sines;
  std::int64_t pairs;
  bool are_neighbours;  ///< Otherwise a pair has an element in each half.
  std::int64_t second;  ///< For halves: how much later the second half's angles are.
};

}  // namespace redpoll::cpu
