// Operators whose every pixel is a weighted sum of pixels that an input chooses.
#include "backends/cpu/creators.hpp"
#include "ops/core/grid_sample.hpp"
#include "ops/core/window.hpp"
#include "ops/special/detection.hpp"

namespace redpoll::cpu {
namespace {

constexpr int kMaxSampledAxes = 3;

void sample_points(const GridSample& op, const Microkernels& ukernels, const Call& call, int64_t first, int64_t last) {
  const TensorRef& in = call.input(0);
  const int axes = in.rank() - 2;
  const Extents strides = dense_strides(in.shape);
  const int64_t channels = in.shape.back();
  const int64_t points = call.output().count() / channels / in.shape[0];
  std::array<BlendTap, 1 << 2 * kMaxSampledAxes> taps;
  for (int64_t point = first, image = first / points; point < last; ++point) {
    if (point == (image + 1) * points) ++image;
    taps[0] = {image * strides[0], 1};
    int64_t count = 1;
    for (int axis = 0; axis < axes; ++axis) {
      const GridSample::AxisTaps own = op.taps_at(call.input(1), (point + 1) * axes - 1 - axis, in.shape[axis + 1]);
      // The taps so far are the first to be needed, and the last to be overwritten.
      for (int64_t j = own.count - 1; j >= 0; --j) {
        for (int64_t i = 0; i < count; ++i) {
          taps[j * count + i] = {taps[i].offset + own.pixels[j] * strides[axis + 1],
                                 taps[i].weight * static_cast<float>(own.weights[j])};
        }
      }
      count *= own.count;
    }
    const Blend blend{std::span(taps).first(count), 0};
    ukernels.blend(in.as<float>(), {&blend, 1}, channels, call.output().as<float>() + point * channels);
  }
}

Task prepare_grid_sample(const GridSample& op, const Context& context, const Call& call) {
  return {[&op, &context, &call](std::byte*) {
    const int64_t channels = call.output().shape.back();
    context.threads.for_ranges(call.output().count() / channels, channels + 100, [&](int64_t first, int64_t last, int) {
      sample_points(op, context.ukernels, call, first, last);
    });
  }};
}

void average_region(const PoolRegions& op, const Microkernels& ukernels, const Call& call, int64_t region) {
  const Extents& images = call.input(0).shape;
  const int64_t channels = images.back();
  const float* const image = call.input(0).as<float>() + PoolRegions::image_of(call, region) * images.product(1, 4);
  float* result = call.output().as<float>() + region * call.output().shape.product(1, 4);
  std::vector<BlendTap> taps;  // Of one row of a bin, which bounds their number.
  std::vector<float> line(channels);
  for (int64_t y = 0; y < op.sampling.height; ++y) {
    const auto rows = op.taps_of(call.input(1), region, 1, y, images[1]);
    for (int64_t x = 0; x < op.sampling.width; ++x, result += channels) {
      const auto columns = op.taps_of(call.input(1), region, 0, x, images[2]);
      std::fill_n(result, channels, 0.0F);
      for (const PoolRegions::Tap& row : rows) {
        count_work(std::ssize(columns) * (channels + 16));
        taps.clear();
        for (const PoolRegions::Tap& column : columns) {
          const auto weight = static_cast<float>(row.weight * column.weight);
          if (weight != 0) taps.push_back({(row.pixel * images[2] + column.pixel) * channels, weight});
        }
        const Blend blend{taps};
        ukernels.blend(image, {&blend, 1}, channels, line.data());
        ukernels.binary(BinaryKind::kAdd, {result, false}, {line.data(), false}, result, channels);
      }
    }
  }
}

Task prepare_regions(const PoolRegions& op, const Context& context, const Call& call) {
  return {[&op, &context, &call](std::byte*) {
    const Extents& shape = call.output().shape;
    context.threads.for_ranges(shape[0], 4 * shape.product(1, 4), [&](int64_t first, int64_t last, int) {
      for (int64_t region = first; region < last; ++region) average_region(op, context.ukernels, call, region);
    });
  }};
}

}  // namespace

std::unique_ptr<Kernel> create_grid_sample(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const bool is_covered = is_float32(node.output()) && node.inputs[0]->rank() - 2 <= kMaxSampledAxes;
  return is_covered ? simple_kernel(node, context, prepare_grid_sample) : nullptr;
}

std::unique_ptr<Kernel> create_regions(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const bool is_covered =
      is_float32(node.output()) && node.as<PoolRegions>()->sampling.mode == RoiSampling::Mode::kMean;
  return is_covered ? simple_kernel(node, context, prepare_regions) : nullptr;
}

}  // namespace redpoll::cpu
