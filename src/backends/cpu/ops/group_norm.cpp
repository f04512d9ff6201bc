// Group norm and instance norm, of channels-last images.
#include "backends/cpu/creators.hpp"
#include "ops/core/normalize.hpp"

namespace redpoll::cpu {
namespace {

// Each block of pixels gives, for each channel, the sums of the differences from its first pixel and of their squares.
// Those are joined in double precision, so a large mean costs no accuracy.
class GroupNormTask {
 public:
  GroupNormTask(const GroupNorm& op, const Context& context, const Call& call)
      : op_(op),
        context_(context),
        call_(call),
        channels_(call.output().shape.back()),
        pixels_(call.output().count() / call.output().shape[0] / channels_),
        block_pixels_(std::clamp<int64_t>(kBlockFloats / channels_, kMinBlockPixels, 8 * kMinBlockPixels)),
        blocks_(div_up(pixels_, block_pixels_)) {}

  int64_t scratch_bytes() const {
    return (2 * blocks_ + 3) * channels_ * kFloatBytes + 2 * channels_ * int64_t{sizeof(double)};
  }

  void operator()(std::byte* scratch) const {
    auto* const totals = reinterpret_cast<double*>(scratch);
    float* const terms = as_floats(scratch) + 4 * channels_;
    float* const moments = terms + 3 * channels_;
    for (int64_t image = 0; image < call_.output().shape[0]; ++image) {
      const float* const x = call_.input(0).as<float>() + image * pixels_ * channels_;
      float* const y = call_.output().as<float>() + image * pixels_ * channels_;
      context_.threads.for_ranges(blocks_, block_pixels_ * channels_ / 4, [&](int64_t first, int64_t last, int) {
        for (int64_t block = first; block < last; ++block) {
          const float* const start = x + block * block_pixels_ * channels_;
          float* const sums = moments + 2 * block * channels_;
          context_.ukernels.sum_moments(start, pixels_in(block), channels_, start, sums, sums + channels_, channels_);
        }
      });
      count_work(pixels_ * channels_ + 64);
      find_terms(x, moments, totals, terms);
      context_.threads.for_ranges(pixels_, channels_ / 4 + 2, [&](int64_t first, int64_t last, int) {
        context_.ukernels.standardize(x + first * channels_, channels_, terms, terms + channels_, terms + 2 * channels_,
                                      y + first * channels_, last - first);
      });
    }
  }

 private:
  static constexpr int64_t kBlockFloats = 4096;
  static constexpr int64_t kMinBlockPixels = 32;

  int64_t pixels_in(int64_t block) const { return std::min(block_pixels_, pixels_ - block * block_pixels_); }

  // Writes the origin, the scale and the shift of each channel.
  void find_terms(const float* x, const float* moments, double* totals, float* terms) const {
    const int64_t size = channels_ / op_.groups;
    double* const squares = totals + channels_;
    std::fill_n(totals, 2 * channels_, 0.0);
    for (int64_t block = 0; block < blocks_; ++block, moments += 2 * channels_) {
      const auto count = static_cast<double>(pixels_in(block));
      const float* const origins = x + block * block_pixels_ * channels_;
      for (int64_t c = 0; c < channels_; ++c) {
        const double shift = double{origins[c]} - x[c];
        totals[c] += moments[c] + count * shift;
        squares[c] += moments[channels_ + c] + shift * (2.0 * moments[c] + count * shift);
      }
    }
    const auto count = static_cast<double>(pixels_);
    for (int64_t first = 0; first < channels_; first += size) {
      double mean = 0;
      for (int64_t c = first; c < first + size; ++c) mean += (totals[c] / count + x[c]) / static_cast<double>(size);
      double variance = 0;
      for (int64_t c = first; c < first + size; ++c) {
        const double shift = x[c] - mean;
        variance += ((squares[c] + 2 * shift * totals[c]) / count + shift * shift) / static_cast<double>(size);
      }
      const double factor = 1 / std::sqrt(std::max(variance, 0.0) + op_.epsilon);
      for (int64_t c = first; c < first + size; ++c) {
        const double scale = factor * call_.input(1).as<float>()[c];
        terms[c] = static_cast<float>(mean);
        terms[channels_ + c] = static_cast<float>(scale);
        terms[2 * channels_ + c] = static_cast<float>(call_.input(2).as<float>()[c] + (terms[c] - mean) * scale);
      }
    }
  }

  const GroupNorm& op_;
  const Context& context_;
  const Call& call_;
  int64_t channels_;
  int64_t pixels_;  // Of one image.
  int64_t block_pixels_;
  int64_t blocks_;
};

Task prepare_group_norm(const GroupNorm& op, const Context& context, const Call& call) {
  const GroupNormTask task(op, context, call);
  return {task, task.scratch_bytes()};
}

}  // namespace

std::unique_ptr<Kernel> create_group_norm(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return is_float32(node.output()) ? simple_kernel(node, context, prepare_group_norm) : nullptr;
}

}  // namespace redpoll::cpu
