// The stages of a detector that proposes regions and then refines them. Boxes are (x1, y1, x2, y2), and all real
// operands are float32.
#pragma once

#include "ops/special/suppression.hpp"

namespace redpoll {

/// Moves each box's centre by a share of its size, scales it by an exponential, and clips it to the image.
/// The last axes hold the box, the deltas (x, y, width, height) and the image's (height, width); the others broadcast.
Value* shift_boxes(Builder& b, Value* boxes, Value* deltas, Value* image_sizes);

struct ProposalRules {
  int64_t max_considered;  ///< Per image, before any are left out; negative for all.
  int64_t max_taken;
  float drops_from;
  float min_size;  ///< Of both sides of a box, which must exceed it.
};

/// Chooses among `boxes`, [images, count, 4], by `scores`, [images, count]. Gives their int64 positions in `scores`,
/// image by image and the best first.
Value* choose_proposals(Builder& b, Value* scores, Value* boxes, const ProposalRules& rules);

/// Chooses among `boxes`, [regions, classes, 4], by `scores`, [regions, classes], where class 0 is the background and
/// `images` has a run of equal numbers for each image. Up to `limit` per image that score above `min_score` are taken.
/// Gives their int64 positions in `scores`, by image, class and falling score, and the scores that they are left with.
Values choose_detections(Builder& b, Value* scores, Value* boxes, Value* images, float min_score, int64_t limit,
                         const Suppression& suppression);

/// Finds the peak of each heat map of [boxes, size, size, keypoints] between its pixels, by fitting a quadratic.
/// Gives the heights, [boxes, keypoints], and the places within `boxes` as (x, y), [boxes, keypoints, 2].
Values find_keypoints(Builder& b, Value* maps, Value* boxes);

}  // namespace redpoll
