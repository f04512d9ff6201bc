// Choosing among overlapping boxes, in the forms that TFLite and NNAPI have. A box is four floats: two corners.
#pragma once

#include <array>
#include <cmath>

#include "ops/builder/builder.hpp"

namespace redpoll {

struct Candidate {
  const float* box;
  float score;
  int64_t index;
  int64_t label = 0;
};

/// What taking a box does to another, by their intersection over union.
struct Suppression {
  float drops_from = INFINITY;   ///< From this overlap on, the other is left out.
  float lowers_from = INFINITY;  ///< From this one on, its score is multiplied by one minus the overlap.
  float sigma = 0;               ///< If positive, its score is multiplied by exp(-overlap^2 / sigma).
  float min_score = -INFINITY;   ///< It is left out once its score is below this.
};

/// The least float above `x`, which turns a strict bound into one that includes.
inline float just_above(float x) { return std::nextafter(x, INFINITY); }

/// Takes the best candidate again and again, and among equals the first. A negative `limit` is none.
std::vector<Candidate> take_best(std::vector<Candidate> candidates, const Suppression& suppression, int64_t limit);

/// Sorts by falling score, and keeps the first `limit`, or all if that is negative.
void keep_best(std::vector<Candidate>& candidates, int64_t limit);

/// Of `boxes`, [count, 4], with `scores`, [count], takes up to `limit` that score above `min_score`. The last three
/// operands are scalars, and a `sigma` of 0 leaves the scores as they are.
/// Gives their int32 indices and their scores, both filled up with zeros, and how many there are.
Values select_boxes(Builder& b, Value* boxes, Value* scores, const Dim& limit, Value* max_overlap, Value* min_score,
                    Value* sigma);

/// The last stage of a single-shot detector.
struct DetectionRules {
  std::array<float, 4> scales;  ///< The divisors of the offsets.
  int64_t first_class;          ///< The columns of the scores before this one are background.
  float min_score;
  float drops_from;
  int64_t max_boxes;
  bool is_per_class;       ///< Whether boxes compete within each class, or once with their best scores.
  int64_t max_per_class;   ///< If they compete within each class.
  int64_t labels_per_box;  ///< If they compete once.
  int64_t slots;           ///< The length of the results, which are filled up with zeros.
  int64_t first_label = 0;
};

/// `offsets` is [batch, count, 4 or more] and `anchors` [count, 4], both as (y, x, height, width) around centres.
/// `scores` is [batch, count, columns]. Gives for each slot the box as (top, left, bottom, right), the int32 label
/// and the score, and for each image the int32 number of slots that are used.
Values detect_objects(Builder& b, Value* offsets, Value* scores, Value* anchors, const DetectionRules& rules);

}  // namespace redpoll
