// The first and last stages of object detectors. A box is (left, top, right, bottom).
#include "ops/special/detection.hpp"
#include <cmath>
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"
#include "ops/special/suppression.hpp"

namespace redpoll::mnn {
namespace {

Value* floats(Builder& b, const std::vector<float>& numbers, const Shape& shape) {
  return reshape_inferring(b, b.constant(b.memory().copy(Tensor::view(numbers, {std::ssize(numbers)}))), shape);
}

Value* real(Builder& b, const Dim& dim) { return cast(b, b.from_dim(dim), DType::kFloat32); }

// The column and the row of each pixel, twice over, as [height, width, 1, 4].
Value* pixel_grid(Builder& b, const Value* image) {
  const Shape size{image->dim(2), image->dim(3), 1};
  Value* columns = broadcast_to(b, along_axis(b, iota(b, size[1], DType::kFloat32), 1, 3), size);
  Value* rows = broadcast_to(b, along_axis(b, iota(b, size[0], DType::kFloat32), 0, 3), size);
  return stack(b, {columns, rows, columns, rows}, -1);
}

void add_centered_box(std::vector<float>& boxes, float width, float height) {
  count_structure<float>(4);  // There is one for each pair from two lists.
  boxes.insert(boxes.end(), {-width / 2, -height / 2, width / 2, height / 2});
}

// `offsets` shift the centres in units of the sizes, and scale the sizes by their exponentials.
Value* move_boxes(Builder& b, Value* boxes, Value* offsets) {
  const Values corners = split_evenly(b, boxes, -1, 2);
  const Values changes = split_evenly(b, offsets, -1, 2);
  Value* size = sub(b, corners[1], corners[0]);
  Value* centre = add(b, mul(b, add(b, corners[0], corners[1]), 0.5), mul(b, changes[0], size));
  Value* half = mul(b, mul(b, unary(b, UnaryKind::kExp, changes[1]), size), 0.5);
  return concat(b, {sub(b, centre, half), add(b, centre, half)}, -1);
}

// For the boxes of one image, with scores as [classes, count]: the class and the box of each that is kept.
Values survivors(Builder& b, Value* boxes, Value* scores, int64_t limit, float max_overlap, float min_score) {
  Value* rows = suppress_overlaps(b, unsqueeze(b, boxes, {0}), unsqueeze(b, scores, {0}), b.from_dim(limit),
                                  b.scalar(DType::kFloat32, max_overlap), b.scalar(DType::kFloat32, min_score));
  return {pick(b, rows, 1, 1), pick(b, rows, 1, 2)};
}

std::vector<float> prior_shapes(const fb::PriorBox& options) {
  std::vector<float> ratios{1};
  for (const float ratio : items_of(options.ratios())) {
    count_work(std::ssize(ratios));
    if (std::ranges::any_of(ratios, [&](float known) { return std::abs(known - ratio) < 1e-6F; })) continue;
    ratios.push_back(ratio);
    if (options.flip()) ratios.push_back(1 / ratio);
  }
  const std::vector<float> sizes = items_of(options.min_sizes());
  const std::vector<float> larger = items_of(options.max_sizes());
  validate(larger.empty() || larger.size() == sizes.size(), "{} least sizes have {} greatest", sizes.size(),
           larger.size());
  std::vector<float> boxes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    add_centered_box(boxes, sizes[i], sizes[i]);
    if (!larger.empty()) add_centered_box(boxes, std::sqrt(sizes[i] * larger[i]), std::sqrt(sizes[i] * larger[i]));
    for (const float ratio : std::span(ratios).subspan(1))
      add_centered_box(boxes, sizes[i] * std::sqrt(ratio), sizes[i] / std::sqrt(ratio));
  }
  return boxes;
}

// Operands: a map of features, and the image. Gives the boxes as fractions, then their variances, as [1, 2, 4 * count,
// 1].
Lowering read_prior_box(Operation& n) {
  const auto& options = n.options<fb::PriorBox>();
  n.set_format(Format::NC4HW4);
  return [shapes = prior_shapes(options), variances = items_of(options.variances()), offset = options.offset(),
          clips = options.clip(), extents = std::array{options.image_width(), options.image_height()},
          steps = std::array{options.step_x(), options.step_y()}](Builder& b, const Operands& x) {
    Values image;
    Values step;
    for (const int i : {0, 1, 0, 1}) {
      image.push_back(real(b, extents[i] > 0 ? extents[i] : x[1]->dim(3 - i)));
      step.push_back(steps[i] > 0 ? real(b, steps[i]) : div(b, image.back(), real(b, x[0]->dim(3 - i))));
    }
    Value* centres = mul(b, add(b, pixel_grid(b, x[0]), offset), stack(b, step, 0));
    Value* boxes = div(b, add(b, centres, floats(b, shapes, {-1, 4})), stack(b, image, 0));
    Value* both = stack(
        b, {clips ? clip(b, boxes, 0, 1) : boxes, broadcast_to(b, floats(b, variances, {-1}), boxes->shape())}, 0);
    return reshape(b, both, {1, 2, product(boxes->shape()), 1});
  };
}

// Operands: offsets, scores and priors, and perhaps the scores and offsets of an earlier stage. Gives the best as rows
// of the class, the score and the box. Class 0 is the background.
Lowering read_detection_output(Operation& n) {
  const auto& options = n.options<fb::DetectionOutput>();
  n.set_format(Format::NC4HW4);
  return [classes = options.classes(), limit = options.max_boxes(), max_overlap = options.max_overlap(),
          min_score = options.min_score(), min_objectness = options.min_objectness()](Builder& b, const Operands& x) {
    Value* priors = reshape_inferring(b, x[2], {2, -1, 4});
    const Dim count = priors->dim(1);
    const auto moved = [&](Value* boxes, Value* offsets) {
      return move_boxes(b, boxes, mul(b, reshape(b, offsets, {count, 4}), pick(b, priors, 0, 1)));
    };
    Value* boxes = pick(b, priors, 0, 0);
    Value* scores = slice_axis(b, transpose(b, reshape(b, x[1], {count, classes}), {1, 0}), 0, 1, -1);
    if (x.optional(4) != nullptr) {
      boxes = moved(boxes, x[4]);
      Value* is_empty = binary(b, BinaryKind::kLess, pick(b, reshape(b, x[3], {count, 2}), 1, 1), min_objectness);
      scores = select(b, is_empty, b.scalar(scores->dtype(), 0), scores);
    }
    boxes = moved(boxes, x[0]);
    const Values kept = survivors(b, boxes, scores, limit, max_overlap, min_score);
    Value* kept_scores = gather_tuples(b, scores, stack(b, kept, 1));
    Value* labels = add(b, cast(b, kept[0], scores->dtype()), 1.0);
    Value* rows = concat(b, {stack(b, {labels, kept_scores}, 1), gather(b, boxes, kept[1], 0)}, 1);
    return unsqueeze(b, gather(b, rows, top_k(b, kept_scores, 0, min(rows->dim(0), limit))[1], 0), {0, 1});
  };
}

std::vector<float> anchor_shapes(const fb::Proposal& options) {
  std::vector<float> boxes;
  for (const float ratio : items_of(required(options.ratios(), "ratios").floats())) {
    const float width = std::round(static_cast<float>(options.base_size()) / std::sqrt(ratio));
    for (const float scale : items_of(required(options.scales(), "scales").floats())) {
      add_centered_box(boxes, width * scale, std::round(width * ratio) * scale);
    }
  }
  for (float& edge : boxes) edge += static_cast<float>(options.base_size()) / 2;
  return boxes;
}

// Operands, for one image: scores for the background and then for objects, offsets, and (height, width, scale).
// Gives rows of a 0 and a box, and their scores, both filled up with zeros.
Lowering read_proposal(Operation& n) {
  const auto& options = n.options<fb::Proposal>();
  return [shapes = anchor_shapes(options), stride = options.stride(), max_candidates = options.max_candidates(),
          limit = options.max_boxes(), max_overlap = options.max_overlap(),
          min_size = options.min_size()](Builder& b, const Operands& x) {
    Value* anchors = add(b, mul(b, pixel_grid(b, x[0]), stride), floats(b, shapes, {-1, 4}));
    const Shape rows{product(std::span(anchors->shape()).first(3)), 4};
    Value* scores = reshape(b, to_channels_last(b, slice_axis(b, x[0], 1, anchors->dim(2), -1)), {rows[0]});
    Value* image = reshape_inferring(b, x[2], {-1});
    Value* ends = sub(b, gather(b, image, b.integers(std::array<int64_t, 4>{1, 0, 1, 0}), 0), 1.0);
    Value* boxes = move_boxes(b, reshape(b, anchors, rows), reshape(b, to_channels_last(b, x[1]), rows));
    boxes = relu(b, binary(b, BinaryKind::kMin, boxes, ends));

    const Values corners = split_evenly(b, boxes, 1, 2);
    Value* side = reduce(b, ReduceKind::kMin, add(b, sub(b, corners[1], corners[0]), 1.0), {1}, false);
    Value* is_small = binary(b, BinaryKind::kLess, side, mul(b, pick(b, image, 0, 2), min_size));
    scores = select(b, is_small, b.scalar(scores->dtype(), -INFINITY), scores);
    const Values best = top_k(b, scores, 0, max_candidates > 0 ? min(rows[0], max_candidates) : rows[0]);
    boxes = gather(b, boxes, best[1], 0);
    Value* kept = survivors(b, boxes, unsqueeze(b, best[0], {0}), limit, max_overlap, -INFINITY)[1];
    const Dim unused = limit - kept->dim(0);
    return Values{reshape(b, pad(b, gather(b, boxes, kept, 0), {0, 1}, {unused, 0}), {limit, 5, 1, 1}),
                  reshape(b, pad(b, gather(b, best[0], kept, 0), {0}, {unused}), {limit, 1, 1, 1})};
  };
}

Lowering read_post_process(Operation& n) {
  const auto& options = n.options<fb::DetectionPostProcess>();
  const std::vector<float> scales = items_of(options.scales());
  validate(scales.size() == 4, "the offsets have {} scales", scales.size());
  const DetectionRules stored{.scales = {scales[0], scales[1], scales[2], scales[3]},
                              .min_score = just_above(options.min_score()),
                              .drops_from = just_above(options.max_overlap()),
                              .max_boxes = options.max_boxes(),
                              .is_per_class = options.by_class(),
                              .max_per_class = options.boxes_per_class(),
                              .labels_per_box = options.classes_per_box(),
                              .slots = int64_t{options.max_boxes()} * options.classes_per_box()};
  return [stored, classes = options.classes()](Builder& b, const Operands& x) {
    DetectionRules rules = stored;
    const Dim& columns = x[1]->dim(-1);
    rules.first_class = (columns.is_constant() ? columns.constant() : demand_extents(x[1]).back()) - classes;
    Values results = detect_objects(b, x[0], x[1], x[2], rules);
    for (Value*& result : results) result = cast(b, result, DType::kFloat32);
    return results;
  };
}

// With a batch and classes, it gives rows of the image, the class and the box. Otherwise it gives the boxes' numbers.
Results lower_suppression(Builder& b, const Operands& x) {
  const auto bound = [&](size_t i, double otherwise) {
    return x.optional(i) != nullptr ? first_element(b, x[i]) : b.scalar(DType::kFloat32, otherwise);
  };
  Value* rows = suppress_overlaps(b, raise_rank(b, x[0], 3), raise_rank(b, x[1], 3), first_element(b, x[2]),
                                  bound(3, 0), bound(4, -INFINITY));
  return as_int32(b, x[1]->rank() > 1 ? rows : pick(b, rows, 1, 2));
}

constexpr OperatorEntry kDetectionTable[] = {
    {OpType::DetectionOutput, read_detection_output},
    {OpType::DetectionPostProcess, read_post_process},
    {OpType::NonMaxSuppressionV2, plain<lower_suppression>},
    {OpType::PriorBox, read_prior_box},
    {OpType::Proposal, read_proposal},
};

}  // namespace

OperatorTable detection_operators() { return kDetectionTable; }

}  // namespace redpoll::mnn
