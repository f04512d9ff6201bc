#include "ops/special/suppression.hpp"

#include <cmath>
#include <cstring>

#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/detection.hpp"

namespace redpoll {
namespace {

void clear_outputs(const Call& call) {
  for (const TensorRef* output : call.outputs) fill_bytes(output->data, 0, output->bytes());
}

/// Inputs: boxes, scores, and a vector of the overlap, the score and sigma.
struct SelectBoxes final : Operator {
  std::string_view name() const override { return "SelectBoxes"; }

  void evaluate(const Call& call) const override {
    const float* scores = call.input(1).as<float>();
    const float* numbers = call.input(2).as<float>();
    const Suppression suppression{
        .drops_from = numbers[0], .sigma = 2 * numbers[2], .min_score = just_above(numbers[1])};
    std::vector<Candidate> candidates;
    for (int64_t i = 0; i < call.input(1).count(); ++i) {
      if (scores[i] >= suppression.min_score) candidates.push_back({call.input(0).as<float>() + 4 * i, scores[i], i});
    }
    clear_outputs(call);
    int32_t& count = *call.output(2).as<int32_t>();
    for (const Candidate& taken : take_best(std::move(candidates), suppression, call.output(0).count())) {
      call.output(0).set(count, taken.index);
      call.output(1).as<float>()[count++] = taken.score;
    }
  }
};

/// Inputs: offsets, scores, anchors.
struct DetectObjects final : Operator {
  explicit DetectObjects(const DetectionRules& how) : rules(how) {}
  std::string_view name() const override { return "DetectObjects"; }

  struct Image {
    std::span<const float> row(int64_t index) const { return {scores + index * columns, static_cast<size_t>(classes)}; }
    Candidate candidate(int64_t index, int64_t label) const {
      return {&boxes[4 * index], row(index)[label], index, label};
    }

    std::vector<float> boxes;
    const float* scores;
    int64_t count, columns, classes;
  };

  std::vector<float> decode_boxes(const TensorRef& offsets, int64_t image, const float* anchors) const {
    std::vector<float> boxes(4 * offsets.shape[1]);
    for (int64_t i = 0; i < offsets.shape[1]; ++i) {
      const float* offset = offsets.as<float>() + (image * offsets.shape[1] + i) * offsets.shape[2];
      for (int axis = 0; axis < 2; ++axis) {
        const float size = anchors[4 * i + axis + 2];
        const float centre = offset[axis] / rules.scales[axis] * size + anchors[4 * i + axis];
        const float half = std::exp(offset[axis + 2] / rules.scales[axis + 2]) * size / 2;
        boxes[4 * i + axis] = centre - half;
        boxes[4 * i + axis + 2] = centre + half;
      }
    }
    return boxes;
  }

  std::vector<Candidate> compete_per_class(const Image& image) const {
    std::vector<Candidate> all;
    for (int64_t label = 0; label < image.classes; ++label) {
      std::vector<Candidate> candidates;
      for (int64_t i = 0; i < image.count; ++i) {
        if (image.row(i)[label] >= rules.min_score) candidates.push_back(image.candidate(i, label));
      }
      std::ranges::copy(take_best(std::move(candidates), {rules.drops_from}, rules.max_per_class),
                        std::back_inserter(all));
    }
    keep_best(all, rules.max_boxes);
    return all;
  }

  std::vector<Candidate> compete_once(const Image& image) const {
    std::vector<Candidate> candidates;
    for (int64_t i = 0; i < image.count; ++i) {
      const float best = std::ranges::max(image.row(i));
      if (best >= rules.min_score) candidates.push_back({&image.boxes[4 * i], best, i});
    }
    std::vector<Candidate> all;
    for (const Candidate& taken : take_best(std::move(candidates), {rules.drops_from}, rules.max_boxes)) {
      std::vector<Candidate> labels;
      for (int64_t label = 0; label < image.classes; ++label) labels.push_back(image.candidate(taken.index, label));
      keep_best(labels, rules.labels_per_box);
      all.insert(all.end(), labels.begin(), labels.end());
    }
    return all;
  }

  void evaluate(const Call& call) const override {
    const TensorRef& scores = call.input(1);
    clear_outputs(call);
    for (int64_t batch = 0; batch < scores.shape[0]; ++batch) {
      const Image image{decode_boxes(call.input(0), batch, call.input(2).as<float>()),
                        scores.as<float>() + batch * scores.shape.product(1, 3) + rules.first_class, scores.shape[1],
                        scores.shape[2], scores.shape[2] - rules.first_class};
      const std::vector<Candidate> found = rules.is_per_class ? compete_per_class(image) : compete_once(image);
      const int64_t used = std::min<int64_t>(std::ssize(found), rules.slots);
      for (int64_t i = 0, slot = batch * rules.slots; i < used; ++i, ++slot) {
        std::copy_n(found[i].box, 4, call.output(0).as<float>() + 4 * slot);
        call.output(1).set(slot, found[i].label + rules.first_label);
        call.output(2).as<float>()[slot] = found[i].score;
      }
      call.output(3).set(batch, used);
    }
  }

  DetectionRules rules;
};

}  // namespace

std::vector<Candidate> take_best(std::vector<Candidate> candidates, const Suppression& suppression, int64_t limit) {
  count_work(64);
  std::vector<Candidate> taken;
  while (!candidates.empty() && std::ssize(taken) != limit) {
    count_work(64);
    int64_t best = 0;
    for_each_item(std::ssize(candidates),
                  [&](int64_t i) { best = candidates[best].score < candidates[i].score ? i : best; });
    taken.push_back(candidates[best]);
    size_t kept = 0;
    for_each_item(std::ssize(candidates), [&](int64_t i) {
      if (i == best) return;
      Candidate other = candidates[i];
      const float overlap = box_overlap(taken.back().box, other.box);
      if (overlap >= suppression.lowers_from) other.score *= 1 - overlap;
      if (suppression.sigma > 0) other.score *= std::exp(-overlap * overlap / suppression.sigma);
      if (!(overlap >= suppression.drops_from) && other.score >= suppression.min_score) candidates[kept++] = other;
    });
    candidates.resize(kept);
  }
  return taken;
}

void keep_best(std::vector<Candidate>& candidates, int64_t limit) {
  sort_stably(candidates, [](const Candidate& x, const Candidate& y) {
    return x.score > y.score || (std::isnan(y.score) && !std::isnan(x.score));
  });
  if (limit >= 0 && limit < std::ssize(candidates)) candidates.resize(limit);
}

Values select_boxes(Builder& b, Value* boxes, Value* scores, const Dim& limit, Value* max_overlap, Value* min_score,
                    Value* sigma) {
  const Dim count = product(scores->shape());
  Values numbers{max_overlap, min_score, sigma};
  for (Value*& number : numbers) number = cast(b, reshape(b, number, {1}), DType::kFloat32);
  return b.add(std::make_shared<SelectBoxes>(),
               {cast(b, reshape(b, boxes, {count, 4}), DType::kFloat32), cast(b, scores, DType::kFloat32),
                concat(b, numbers, 0)},
               {Type::tensor(DType::kInt32, Shape{limit}), Type::tensor(DType::kFloat32, Shape{limit}),
                Type::tensor(DType::kInt32, Shape{})});
}

Values detect_objects(Builder& b, Value* offsets, Value* scores, Value* anchors, const DetectionRules& rules) {
  validate(offsets->rank() == 3 && scores->rank() == 3, "the offsets and the scores must each have 3 axes");
  validate(std::ranges::all_of(rules.scales, [](float scale) { return scale > 0; }), "a scale is not positive");
  validate(rules.max_boxes >= 0 && (rules.is_per_class ? rules.max_per_class : rules.labels_per_box) > 0,
           "a limit on the detections is not positive");
  const Dim batch = scores->dim(0);
  b.require(both(both(equal(offsets->dim(0), batch), equal(offsets->dim(1), scores->dim(1))), less(3, offsets->dim(2))),
            "offsets of shape {} do not fit scores of shape {}", {offsets->shape(), scores->shape()});
  b.require(rules.first_class >= 0 ? less(rules.first_class, scores->dim(2)) : 0,
            "scores of shape {} do not fit the number of classes", {scores->shape()});
  Values inputs{offsets, scores, reshape(b, anchors, {scores->dim(1), 4})};
  for (Value*& input : inputs) {
    validate_float(input);
    input = cast(b, input, DType::kFloat32);
  }
  return b.add(std::make_shared<DetectObjects>(rules), inputs,
               {Type::tensor(DType::kFloat32, Shape{batch, rules.slots, 4}),
                Type::tensor(DType::kInt32, Shape{batch, rules.slots}),
                Type::tensor(DType::kFloat32, Shape{batch, rules.slots}), Type::tensor(DType::kInt32, Shape{batch})});
}

}  // namespace redpoll
