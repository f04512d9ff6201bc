// Operations on boxes and regions.
#include "ops/special/detection.hpp"
#include "nnapi/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/proposals.hpp"
#include "ops/special/rearrange.hpp"

namespace redpoll::nnapi {
namespace {

Value* row_of(Builder& b, Value* positions, const Dim& columns) { return div(b, positions, b.from_dim(columns)); }

// The blocks of the shape `item` at these positions, whatever the shape of `x`.
Value* items_at(Builder& b, Value* x, Value* positions, const Shape& item) {
  Shape shape = item;
  shape.insert(shape.begin(), -1);
  return gather(b, reshape_inferring(b, x, shape), positions, 0);
}

// Inputs: boxes, deltas for each class, each box's image, the images' sizes.
Values lower_box_transform(Builder& b, const Operation& n) {
  const Dim count = n[0]->dim(0);
  Value* sizes = gather(b, n.real(3), forbid_negative(b, n[2]), 0);
  Value* shifted =
      shift_boxes(b, reshape(b, n.real(0), {count, 1, 4}),
                  reshape(b, n.real(1), {count, floor_div(n[1]->dim(1), 4), 4}), reshape(b, sizes, {count, 1, 2}));
  return {reshape(b, shifted, n[1]->shape())};
}

// Inputs: scores, boxes, images, the least score, the limit, the kernel, the overlap, sigma, the least lowered score.
Values lower_box_selection(Builder& b, const Operation& n) {
  constexpr std::array kKernels{&Suppression::drops_from, &Suppression::lowers_from, &Suppression::sigma};
  const int64_t kernel = n.integer(5);
  validate(kernel >= 0 && kernel < std::ssize(kKernels), "there is no suppression kernel {}", kernel);
  Suppression suppression{.min_score = n.number(8)};
  suppression.*kKernels[kernel] = n.number(kKernels[kernel] == &Suppression::sigma ? 7 : 6);
  const Values chosen = choose_detections(b, n.real(0), n.real(1), n[2], n.number(3), n.integer(4), suppression);
  const Dim classes = n[0]->dim(1);
  Value* labels = binary(b, BinaryKind::kTruncMod, chosen[0], b.from_dim(classes));
  return {chosen[1], items_at(b, n.real(1), chosen[0], {4}), cast(b, labels, DType::kInt32),
          gather(b, n[2], row_of(b, chosen[0], classes), 0)};
}

// The anchors, repeated at each pixel of a map: [height, width, anchors, 4].
Value* anchor_grid(Builder& b, Value* anchors, const Value* map, float stride_down, float stride_across) {
  const auto offsets = [&](int axis, float stride, std::initializer_list<int64_t> coordinates) {
    Value* steps = along_axis(b, mul(b, iota(b, map->dim(axis), DType::kFloat32), stride), axis - 1, 4);
    return mul(b, steps, cast(b, b.integers(coordinates), DType::kFloat32));
  };
  return add(b, add(b, reshape(b, anchors, {map->dim(3), 4}), offsets(2, stride_across, {1, 0, 1, 0})),
             offsets(1, stride_down, {0, 1, 0, 1}));
}

// Inputs: scores, deltas, anchors, the images' sizes, two strides, two limits, the overlap, the least size, the layout.
Values lower_proposals(Builder& b, const Operation& n) {
  Value* maps = n.channels_last(n.real(0), 10);
  Value* scores = flatten(b, maps, 1);
  const Dim images = scores->dim(0);
  const Dim count = scores->dim(1);
  Value* boxes = shift_boxes(b, reshape(b, anchor_grid(b, n.real(2), maps, n.number(4), n.number(5)), {count, 4}),
                             reshape(b, n.channels_last(n.real(1), 10), {images, count, 4}),
                             reshape(b, n.real(3), {images, 1, 2}));
  const auto limit = [&](size_t input) { return n.integer(input) > 0 ? n.integer(input) : -1; };
  Value* chosen = choose_proposals(b, scores, boxes, {limit(6), limit(7), n.number(8), n.number(9)});
  return {items_at(b, scores, chosen, {}), items_at(b, boxes, chosen, {4}),
          cast(b, row_of(b, chosen, count), DType::kInt32)};
}

Values lower_detection(Builder& b, const Operation& n) {
  DetectionRules rules{.scales = {n.number(3), n.number(4), n.number(5), n.number(6)},
                       .first_class = 1,
                       .min_score = just_above(n.number(11)),
                       .drops_from = n.number(12),
                       .max_boxes = n.integer(8),
                       .is_per_class = n.flag(7),
                       .max_per_class = n.integer(10),
                       .labels_per_box = n.integer(9),
                       .first_label = n.integer(13)};
  rules.slots = rules.max_boxes * (rules.is_per_class ? 1 : rules.labels_per_box);
  const Values results = detect_objects(b, n.real(1), n.real(0), n.real(2), rules);
  return {results[2], results[0], results[1], results[3]};
}

Values lower_keypoints(Builder& b, const Operation& n) {
  return find_keypoints(b, n.channels_last(n.real(0), 2), n.real(1));
}

// Inputs: images, regions, each one's image, the height and width, the two strides of the images, ..., the layout.
template <RoiSampling::Mode kMode>
Values lower_region_pool(Builder& b, const Operation& n) {
  const size_t layout = n.input_count() - 1;
  RoiSampling sampling{kMode, n.integer(3), n.integer(4)};
  if (kMode == RoiSampling::Mode::kMean)
    sampling = {kMode, sampling.height, sampling.width, n.integer(7), n.integer(8)};
  validate(sampling.height > 0 && sampling.width > 0 && sampling.samples_down >= 0 && sampling.samples_across >= 0 &&
               n.number(5) > 0 && n.number(6) > 0,
           "a size, a stride or a number of samples is out of range");
  const std::array scales{1 / n.number(6), 1 / n.number(5), 1 / n.number(6), 1 / n.number(5)};
  Value* regions = mul(b, n.real(1), b.constant(b.memory().copy(Tensor::view(scales, {4}))));
  return {n.in_layout(pool_regions(b, n.channels_last(n.real(0), layout), regions, n[2], sampling), layout)};
}

constexpr OperationEntry kDetectionTable[] = {
    {OPERATION(AXIS_ALIGNED_BBOX_TRANSFORM), lower_box_transform, kReals, "R2 T2 I1 R2 -> R2"},
    {OPERATION(BOX_WITH_NMS_LIMIT), lower_box_selection, kReals, "T2 R2 I1 x i i x*3 -> T1 R2 I1 I1"},
    {OPERATION(DETECTION_POSTPROCESSING), lower_detection, kFloats, "T3 T3 T2 x*4 b i*3 x x b -> T2 T3 I2 I1"},
    {OPERATION(GENERATE_PROPOSALS), lower_proposals, kReals, "T4 T4 A2 R2 x x i i x x b -> T1 R2 I1"},
    {OPERATION(HEATMAP_MAX_KEYPOINT), lower_keypoints, kReals, "T4 R2 b -> T2 R3"},
    {OPERATION(ROI_ALIGN), lower_region_pool<RoiSampling::Mode::kMean>, kReals, "T4 R2 I1 i i x x i i b -> T4"},
    {OPERATION(ROI_POOLING), lower_region_pool<RoiSampling::Mode::kMaxPixels>, kReals, "T4 R2 I1 i i x x b -> =4"},
};

}  // namespace

OperationTable detection_operations() { return kDetectionTable; }

}  // namespace redpoll::nnapi
