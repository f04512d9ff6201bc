// Non-maximum suppression.
#include "import/tflite/custom_options.hpp"
#include "import/tflite/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/special/suppression.hpp"

namespace redpoll::tflite {
namespace {

Values lower_suppression(Builder& b, Operation& n) {
  const Values results = select_boxes(b, n[0], n[1], b.dim(n[2]), n[3], n[4], b.scalar(DType::kFloat32, 0));
  return {results[0], results[2]};
}

Values lower_soft_suppression(Builder& b, Operation& n) {
  return select_boxes(b, n[0], n[1], b.dim(n[2]), n[3], n[4], n[5]);
}

Values lower_detection(Builder& b, Operation& n) {
  const CustomOptions options(n);
  const int64_t classes = options.integer("num_classes");
  DetectionRules rules{
      .scales = {options.real("y_scale"), options.real("x_scale"), options.real("h_scale"), options.real("w_scale")},
      .first_class = n.fixed_extent(1, -1) - classes,
      .min_score = options.real("nms_score_threshold"),
      .drops_from = just_above(options.real("nms_iou_threshold")),
      .max_boxes = options.integer("max_detections"),
      .is_per_class = options.integer("use_regular_nms", 0) != 0,
      .max_per_class = options.integer("detections_per_class", 100),
      .labels_per_box = options.integer("max_classes_per_detection")};
  rules.slots = rules.max_boxes * rules.labels_per_box;
  validate(rules.first_class <= 1, "there are {} classes, but scores for {}", classes, classes + rules.first_class);
  if (rules.labels_per_box > std::max<int64_t>(classes, 1)) fail<UnsupportedError>("more labels per box than classes");

  const Values results = detect_objects(b, n.real(0), n.real(1), n.real(2), rules);
  Value* used = cast(b, results[3], DType::kFloat32);
  return {results[0], cast(b, results[1], DType::kFloat32), results[2],
          rules.is_per_class ? used : div(b, used, static_cast<double>(rules.labels_per_box))};
}

constexpr OperatorEntry kDetectionTable[] = {
    {"NON_MAX_SUPPRESSION_V4", lower_suppression},
    {"NON_MAX_SUPPRESSION_V5", lower_soft_suppression},
    {"custom.TFLite_Detection_PostProcess", lower_detection},
};

}  // namespace

OperatorTable detection_operators() { return kDetectionTable; }

}  // namespace redpoll::tflite
