#include "ops/special/proposals.hpp"

#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

// Of the position `index` among the scores of input 0 and the boxes of input 1.
Candidate candidate_at(std::span<const Data> inputs, int64_t index, int64_t label = 0) {
  return {&inputs[1].tensor().values<float>()[4 * index], inputs[0].tensor().values<float>()[index], index, label};
}

template <class T>
Tensor column_of(const std::vector<Candidate>& candidates, T Candidate::*member, const Host& host) {
  Tensor column = host.memory().tensor(dtype_of<T>(), {std::ssize(candidates)});
  std::ranges::transform(candidates, column.values<T>().begin(), member);
  return column;
}

struct ChooseProposals final : DynamicOperator {
  explicit ChooseProposals(const ProposalRules& how) : rules(how) {}
  std::string_view name() const override { return "ChooseProposals"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const std::vector<int64_t>& shape = inputs[0].tensor().shape();
    std::vector<Candidate> chosen;
    for (int64_t image = 0; image < shape[0]; ++image) {
      std::vector<Candidate> candidates;
      for (int64_t i = 0; i < shape[1]; ++i) candidates.push_back(candidate_at(inputs, image * shape[1] + i));
      keep_best(candidates, rules.max_considered);
      std::erase_if(candidates, [&](const Candidate& c) {
        return std::min(c.box[2] - c.box[0], c.box[3] - c.box[1]) <= rules.min_size;
      });
      std::ranges::copy(take_best(std::move(candidates), {rules.drops_from}, rules.max_taken),
                        std::back_inserter(chosen));
    }
    return {column_of(chosen, &Candidate::index, host)};
  }

  ProposalRules rules;
};

struct ChooseDetections final : DynamicOperator {
  std::string_view name() const override { return "ChooseDetections"; }

  std::vector<Candidate> choose(std::span<const Data> inputs, int64_t first, int64_t last) const {
    const int64_t classes = inputs[0].tensor().shape()[1];
    std::vector<Candidate> chosen;
    for (int64_t label = 1; label < classes; ++label) {
      std::vector<Candidate> candidates;
      for (int64_t region = first; region < last; ++region) {
        const Candidate candidate = candidate_at(inputs, region * classes + label, label);
        if (candidate.score > min_score) candidates.push_back(candidate);
      }
      std::ranges::copy(take_best(std::move(candidates), suppression, limit), std::back_inserter(chosen));
    }
    keep_best(chosen, limit);
    std::ranges::stable_sort(chosen, {}, &Candidate::label);
    return chosen;
  }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const std::span images = inputs[2].tensor().values<int32_t>();
    std::vector<Candidate> chosen;
    for (int64_t first = 0, last = 0; first < std::ssize(images); first = last) {
      while (last < std::ssize(images) && images[last] == images[first]) ++last;
      std::ranges::copy(choose(inputs, first, last), std::back_inserter(chosen));
    }
    return {column_of(chosen, &Candidate::index, host), column_of(chosen, &Candidate::score, host)};
  }

  float min_score = 0;
  int64_t limit = 0;
  Suppression suppression;
};

struct Peak {
  double height;
  std::array<double, 2> place;
};

// One step of Newton's method from the centre of a patch, where `at(x, y)` is relative to that centre.
template <class At>
Peak refine_peak(const At& at) {
  constexpr double kFlat = 1e-5;
  constexpr double kMaxStep = 1.5;
  const double gx = (at(1, 0) - at(-1, 0)) / 2;
  const double gy = (at(0, 1) - at(0, -1)) / 2;
  const double xx = at(1, 0) + at(-1, 0) - 2 * at(0, 0);
  const double yy = at(0, 1) + at(0, -1) - 2 * at(0, 0);
  const double xy = (at(1, 1) + at(-1, -1) - at(1, -1) - at(-1, 1)) / 4;
  const double determinant = xx * yy - xy * xy;
  if (std::abs(determinant) < kFlat * (1 + xx * yy)) return {at(0, 0), {}};
  double x = (xy * gy - yy * gx) / determinant;
  double y = (xy * gx - xx * gy) / determinant;
  const double excess = std::max({std::abs(x), std::abs(y), kMaxStep}) / kMaxStep;
  x /= excess;
  y /= excess;
  return {at(0, 0) + gx * x + gy * y + (xx * x * x + yy * y * y) / 2 + xy * x * y, {x, y}};
}

/// Inputs: maps of [boxes, keypoints, size, size], boxes.
struct FindKeypoints final : Operator {
  std::string_view name() const override { return "FindKeypoints"; }

  void evaluate(const Call& call) const override {
    const int64_t size = call.input(0).shape.back();
    const auto mirrored = [&](int64_t i) { return size - 1 - std::abs(size - 1 - std::abs(i)); };
    for (int64_t i = 0; i < call.output().count(); ++i) {
      const std::span map(call.input(0).as<float>() + i * size * size, size * size);
      const int64_t best = std::ranges::max_element(map) - map.begin();
      const std::array pixel{best % size, best / size};
      const Peak peak = refine_peak(
          [&](int x, int y) -> double { return map[mirrored(pixel[1] + y) * size + mirrored(pixel[0] + x)]; });
      const float* box = call.input(1).as<float>() + i / call.output().shape[1] * 4;
      call.output(0).set(i, peak.height);
      for (int axis = 0; axis < 2; ++axis)
        call.output(1).set(2 * i + axis,
                           box[axis] + (pixel[axis] + peak.place[axis] + 0.5) / size * (box[axis + 2] - box[axis]));
    }
  }
};

Value* boxes_for(Builder& b, Value* boxes, const Value* scores) {
  validate(scores->rank() == 2, "the scores must be a matrix, but have {} axes", scores->rank());
  return reshape(b, boxes, {scores->dim(0), scores->dim(1), 4});
}

}  // namespace

Value* shift_boxes(Builder& b, Value* boxes, Value* deltas, Value* image_sizes) {
  const Values corners = split(b, boxes, -1, {2, 2});
  const Values changes = split(b, deltas, -1, {2, 2});
  Value* size = sub(b, corners[1], corners[0]);
  Value* centre = add(b, mul(b, add(b, corners[0], corners[1]), 0.5), mul(b, changes[0], size));
  Value* half = mul(b, mul(b, unary(b, UnaryKind::kExp, changes[1]), size), 0.5);
  const auto clipped = [&](Value* corner) {
    return clamp(b, corner, b.scalar(corner->dtype(), 0), flip(b, image_sizes, -1));
  };
  return concat(b, {clipped(sub(b, centre, half)), clipped(add(b, centre, half))}, -1);
}

Value* choose_proposals(Builder& b, Value* scores, Value* boxes, const ProposalRules& rules) {
  return b.add_dynamic(std::make_shared<ChooseProposals>(rules), {scores, boxes_for(b, boxes, scores)},
                       {Type::tensor(DType::kInt64, Shape{b.new_extent()})})[0];
}

Values choose_detections(Builder& b, Value* scores, Value* boxes, Value* images, float min_score, int64_t limit,
                         const Suppression& suppression) {
  auto op = std::make_shared<ChooseDetections>();
  op->min_score = min_score;
  op->limit = limit;
  op->suppression = suppression;
  const Values inputs{scores, boxes_for(b, boxes, scores),
                      cast(b, reshape(b, images, {scores->dim(0)}), DType::kInt32)};
  const Shape chosen{b.new_extent()};
  return b.add_dynamic(op, inputs, {Type::tensor(DType::kInt64, chosen), Type::tensor(DType::kFloat32, chosen)});
}

Values find_keypoints(Builder& b, Value* maps, Value* boxes) {
  b.require(maps->rank() == 4 ? both(equal(maps->dim(1), maps->dim(2)), less(1, maps->dim(1))) : 0,
            "heat maps must be square and at least 2 wide, but have the shape {}", {maps->shape()});
  const Dim count = maps->dim(0);
  return b.add(std::make_shared<FindKeypoints>(), {to_channels_first(b, maps), reshape(b, boxes, {count, 4})},
               {Type::tensor(DType::kFloat32, Shape{count, maps->dim(3)}),
                Type::tensor(DType::kFloat32, Shape{count, maps->dim(3), 2})});
}

}  // namespace redpoll
