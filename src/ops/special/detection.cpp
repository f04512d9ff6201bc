#include "ops/special/detection.hpp"

#include <array>
#include <cmath>

#include "ops/core/elementwise.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

// Most pairs of boxes do not touch, and comparing their edges several at a time shows that.
class TakenBoxes {
 public:
  int64_t count() const { return count_; }

  bool add_unless_overlapped(const float* box, float max_overlap) {
    const std::array edges{std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]),
                           std::max(box[1], box[3])};
    for (const Batch& batch : batches_) {
      int touches = max_overlap < 0 ? 1 : 0;
      for (size_t i = 0; i < kBatch; ++i) {
        touches |= static_cast<int>(edges[0] < batch.edges[2][i]) & static_cast<int>(edges[1] < batch.edges[3][i]) &
                   static_cast<int>(edges[2] > batch.edges[0][i]) & static_cast<int>(edges[3] > batch.edges[1][i]);
      }
      const auto overlaps = [&](const float* other) {
        return other != nullptr && box_overlap(box, other) > max_overlap;
      };
      if (touches != 0 && std::ranges::any_of(batch.boxes, overlaps)) return false;
    }
    const size_t place = count_++ % kBatch;
    if (place == 0) batches_.emplace_back();
    batches_.back().boxes[place] = box;
    for (size_t edge = 0; edge < edges.size(); ++edge) batches_.back().edges[edge][place] = edges[edge];
    return true;
  }

 private:
  static constexpr size_t kBatch = 8;

  struct Batch {
    std::array<std::array<float, kBatch>, 4> edges{};  // The two low ones, and then the high ones.
    std::array<const float*, kBatch> boxes{};
  };

  std::vector<Batch> batches_;
  int64_t count_ = 0;
};

struct SuppressOverlaps final : DynamicOperator {
  std::string_view name() const override { return "NMS"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const TensorRef scores(inputs[1].tensor());
    const int64_t limit = inputs[2].tensor().values<int64_t>()[0];
    const float max_overlap = inputs[3].tensor().values<float>()[0];
    const float min_score = inputs[4].tensor().values<float>()[0];
    const int64_t count = scores.shape[2];
    std::vector<int64_t> rows;
    std::vector<std::pair<float, int64_t>> candidates;
    candidates.reserve(scores.count() > 0 ? count : 0);
    for (int64_t line = 0; line * count < scores.count(); ++line) {
      const int64_t batch = line / scores.shape[1];
      const float* score = scores.as<float>() + line * count;
      const float* boxes = inputs[0].tensor().values<float>().data() + batch * count * 4;
      count_work(64);
      // A heap, since most candidates never get their turn. The index is negated, so that the first of equals wins.
      candidates.clear();
      for_each_item(count, [&](int64_t i) {
        if (std::isnan(min_score) ? std::isnan(score[i]) : !(score[i] > min_score)) return;
        candidates.emplace_back(score[i], -i);
        std::ranges::push_heap(candidates);
      });
      TakenBoxes taken;
      for (; !candidates.empty() && taken.count() < limit; candidates.pop_back()) {
        count_work(4 * taken.count() + 64);
        std::ranges::pop_heap(candidates);
        const int64_t i = -candidates.back().second;
        if (!taken.add_unless_overlapped(boxes + 4 * i, max_overlap)) continue;
        rows.insert(rows.end(), {batch, line % scores.shape[1], i});
      }
    }
    return {host.memory().copy(Tensor::view(rows, {std::ssize(rows) / 3, 3}))};
  }
};

// A region may reach beyond the image, but each bin is sampled at every pixel that it covers.
constexpr double kMaxSamplesPerBin = 1 << 12;

using Tap = PoolRegions::Tap;

// The pixels along one axis that feed bin number `bin` of `bins`. Their weights add up to 1 inside the image.
template <class Real>
std::vector<Tap> taps_between(const RoiSampling& sampling, Real start, Real end, int64_t bin, int64_t bins,
                              int64_t samples, int64_t length) {
  if (!std::isfinite(end - start)) fail<InputError>("a region is not finite");
  const auto last = static_cast<double>(length - 1);
  std::vector<Tap> taps;
  if (sampling.mode == RoiSampling::Mode::kMaxPixels) {
    const Real size = std::max<Real>(std::round(end) - std::round(start) + 1, 1) / static_cast<Real>(bins);
    const auto inside = [&](Real at) {
      return static_cast<int64_t>(std::clamp<double>(at + std::round(start), 0, last + 1));
    };
    const int64_t stop = inside(std::ceil(static_cast<Real>(bin + 1) * size));
    for (int64_t i = inside(std::floor(static_cast<Real>(bin) * size)); i < stop; ++i) taps.push_back({i, 1});
    return taps;
  }
  // In the regions' own precision, whose last bit decides how many samples there are, and whether one is inside.
  if (sampling.half_pixel) {
    start -= 0.5F;
    end -= 0.5F;
  }
  const Real size = (sampling.half_pixel ? end - start : std::max<Real>(end - start, 1)) / static_cast<Real>(bins);
  const double count = samples > 0 ? static_cast<double>(samples) : std::ceil(size);
  if (count > kMaxSamplesPerBin) fail<LimitError>("a bin of a region needs {} samples along one axis", count);
  const double share = sampling.mode == RoiSampling::Mode::kMean ? 1 / count : 1;
  for (int i = 0; i < count && length > 0; ++i) {
    const double at =
        start + static_cast<Real>(bin) * size + (static_cast<Real>(i) + 0.5F) * size / static_cast<Real>(count);
    const double weight = at < -1 || at > last + 1 ? 0 : share;
    const double clamped = std::clamp(at, 0.0, last);
    const auto low = static_cast<int64_t>(clamped);
    taps.push_back({low, weight * (1 - (clamped - std::floor(clamped)))});
    taps.push_back({std::min(low + 1, length - 1), weight * (clamped - std::floor(clamped))});
  }
  return taps;
}

}  // namespace

std::vector<Tap> PoolRegions::taps_of(const TensorRef& regions, int64_t region, int axis, int64_t bin,
                                      int64_t length) const {
  const auto start = regions.get<double>(4 * region + axis);
  const auto end = regions.get<double>(4 * region + axis + 2);
  const int64_t bins = axis == 0 ? sampling.width : sampling.height;
  const int64_t samples = axis == 0 ? sampling.samples_across : sampling.samples_down;
  if (regions.dtype == DType::kFloat64) return taps_between(sampling, start, end, bin, bins, samples, length);
  return taps_between(sampling, static_cast<float>(start), static_cast<float>(end), bin, bins, samples, length);
}

int64_t PoolRegions::image_of(const Call& call, int64_t region) {
  const auto image = call.input(2).get<int64_t>(region);
  const int64_t images = call.input(0).shape[0];
  if (image < 0 || image >= images) fail<InputError>("a region is in image {} of {}", image, images);
  return image;
}

void PoolRegions::evaluate(const Call& call) const {
  const TensorRef& images = call.input(0);
  const TensorRef& out = call.output();
  const int64_t channels = out.shape.back();
  const Extents bins = out.shape.sub(0, 3);
  std::vector<double> pixel(channels);
  std::vector<double> terms(channels);
  std::vector<double> totals(channels);
  Extents at = Extents::filled(3, 0);
  for (int64_t bin = 0; bin < bins.product(); ++bin, advance(at, bins)) {
    const int64_t batch = image_of(call, at[0]);
    const auto rows = taps_of(call.input(1), at[0], 1, at[1], images.shape[1]);
    const auto columns = taps_of(call.input(1), at[0], 0, at[2], images.shape[2]);
    const bool is_mean = sampling.mode == RoiSampling::Mode::kMean;
    std::ranges::fill(totals, is_mean || rows.empty() || columns.empty() ? 0 : -INFINITY);
    // The taps of a sample follow one another, two on each axis.
    const size_t span = sampling.mode == RoiSampling::Mode::kMaxSample ? 2 : 1;
    for (size_t row = 0; row < rows.size(); row += span) {
      for (size_t column = 0; column < columns.size(); column += span) {
        std::ranges::fill(terms, 0);
        for (size_t i = 0; i < span * span; ++i) {
          const Tap& y = rows[row + i / span];
          const Tap& x = columns[column + i % span];
          const int64_t first = ((batch * images.shape[1] + y.pixel) * images.shape[2] + x.pixel) * channels;
          const double weight = y.weight * x.weight;
          widen(images.dtype, images.data, first, 1, channels, pixel.data());
          for (int64_t c = 0; weight != 0 && c < channels; ++c) terms[c] += weight * pixel[c];
        }
        for (int64_t c = 0; c < channels; ++c) {
          totals[c] = is_mean ? totals[c] + terms[c] : std::max(totals[c], terms[c]);
        }
      }
    }
    narrow(totals.data(), channels, out.dtype, out.data, bin * channels);
  }
}

// In float32, because a box exactly at the threshold must fall the same way as in the engines that models come from.
float box_overlap(const float* p, const float* q) {
  float common = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [p_low, p_high] = std::minmax(p[axis], p[axis + 2]);
    const auto [q_low, q_high] = std::minmax(q[axis], q[axis + 2]);
    common *= std::max(std::min(p_high, q_high) - std::max(p_low, q_low), 0.0F);
  }
  const auto area = [](const float* box) { return std::abs((box[2] - box[0]) * (box[3] - box[1])); };
  return common > 0 ? common / (area(p) + area(q) - common) : 0;
}

Value* suppress_overlaps(Builder& b, Value* boxes, Value* scores, Value* max_per_class, Value* max_overlap,
                         Value* min_score) {
  const bool ranks_fit = boxes->rank() == 3 && scores->rank() == 3;
  b.require(ranks_fit ? both(equal(boxes->dim(2), 4),
                             both(equal(boxes->dim(0), scores->dim(0)), equal(boxes->dim(1), scores->dim(2))))
                      : 0,
            "boxes of shape {} do not fit scores of shape {}", {boxes->shape(), scores->shape()});
  const auto scalar = [&](Value* value, DType dtype) { return cast(b, reshape(b, value, {}), dtype); };
  return b.add_dynamic(
      std::make_shared<SuppressOverlaps>(),
      {cast(b, boxes, DType::kFloat32), cast(b, scores, DType::kFloat32), scalar(max_per_class, DType::kInt64),
       scalar(max_overlap, DType::kFloat32), scalar(min_score, DType::kFloat32)},
      {Type::tensor(DType::kInt64, Shape{b.new_extent(), 3})})[0];
}

Value* pool_regions(Builder& b, Value* images, Value* regions, Value* batches, const RoiSampling& sampling) {
  validate_float(images);
  validate(images->rank() == 4, "the images must have 4 axes, but have {}", images->rank());
  if (regions->dtype() != DType::kFloat64) regions = cast(b, regions, DType::kFloat32);
  const Dim count = product(batches->shape());
  return b.add(std::make_shared<PoolRegions>(sampling), {images, reshape(b, regions, {count, 4}), batches},
               images->dtype(), {count, sampling.height, sampling.width, images->dim(3)});
}

}  // namespace redpoll
