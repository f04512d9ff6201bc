// 3 by 3 convolutions by Winograd's method, which needs 4 or 2.25 multiplications for each result in place of 9.
// This is what floats and integers share.
#pragma once

#include <vector>

#include "backends/cpu/gemm/epilogue.hpp"
#include "ops/core/conv.hpp"

namespace redpoll::cpu {

bool suits_winograd(const Conv& conv);

/// Times in units of one of Winograd's multiplications. A weight comes from memory once in each run, and its cost is
/// counted in multiplications of a whole vector.
struct WinogradCosts {
  double direct_product;
  double direct_weight;
  double transformed_weight;
};

/// The size of tile, up to `largest`, that takes the least time, or 0 for a direct convolution.
int best_tile_size(const Value* weights, const Value* result, const WinogradCosts& costs, int largest,
                   const Microkernels& ukernels);

/// Transforms one panel of filters at a time.
class FilterTransform {
 public:
  /// With `stays_whole`, as Microkernels::winograd_pairs_output needs them.
  FilterTransform(int size, int64_t channels, bool stays_whole, const Context& context);

  /// From [columns][3][3][channels]. Calls `take(matrix, width)` with each point's packed matrix in turn.
  void operator()(const float* filters, int64_t columns, FunctionRef<void(const float*, int64_t)> take) const;

 private:
  std::vector<std::vector<BlendTap>> rows(int64_t step) const;

  const Microkernels& ukernels_;
  int size_;
  int64_t channels_;
  bool stays_whole_;
  std::shared_ptr<float> buffer_;
};

/// A task transforms a block of tiles. For each panel of filters it then does one small product for each point of the
/// transform, and transforms those back while they are in the cache. The planes of a volume are transformed each by
/// itself, and the taps along its depth are a part of K. So tiles follow one another in depth, and share their inputs.
class WinogradTiles {
 public:
  /// What depends on the kind of word. The products of one point have rows of Microkernels::nr.
  struct Steps {
    decltype(Microkernels::winograd_input) input;
    FunctionRef<void(const Panel& panel, Word* products)> multiply;
    FunctionRef<void(const WinogradTile& tile, const Word* rows, int64_t stride, int64_t pixel, int64_t filter)> output;

    /// For a result of floats, whose pixels are `c_stride` apart.
    LaterSteps later;
    float* c;
    int64_t c_stride;
  };

  /// `input` counts its channels in words.
  WinogradTiles(int size, const Window& window, const Extents& input, const Extents& output, DimValues& dims,
                const Context& context);

  int64_t scratch_size() const { return scratch_words(words()) + thread_count_ * words_per_thread(); }

  /// `weights` is [panels][points][points][depth taps][words][panel width].
  void run(const Word* image, const Word* weights, const Steps& steps, Word* scratch) const;

 private:
  int64_t words() const { return input_[4]; }
  int64_t filters() const { return output_[4]; }
  int64_t words_per_thread() const { return products_ * (input_stride_ + output_stride_); }
  int64_t columns_from(int64_t filter) const { return std::min(ukernels_.nr, filters() - filter); }
  void locate_pixels(const Extents& tile, int64_t z, const Word* image, const Word* zeros, const Word** pixels) const;
  void multiply(std::span<const int64_t> rows, int64_t filter, const Word* inputs, const Word* weights, Word* outputs,
                const Steps& steps) const;
  void transform_outputs(int64_t first, int64_t count, int64_t filter, const Word* outputs, const Steps& steps) const;

  void finish(int64_t first, int64_t count, int64_t filter, int64_t filters, const Steps& steps) const;
  WinogradTile extent_of(const Extents& tile, int64_t channels) const;
  int64_t first_pixel(const Extents& tile) const {
    return ((tile[0] * output_[1] + tile[3]) * output_[2] + tile[1] * size_) * output_[3] + tile[2] * size_;
  }

  const Microkernels& ukernels_;
  Threads threads_;
  int size_;
  int64_t products_;  // One for each point of a transformed tile.
  int64_t depth_taps_;
  Extents input_;  // These three are those of a volume.
  Extents pads_;
  Extents output_;
  int64_t row_length_;
  Extents grid_;  // Of tiles: the image, the row, the column and the plane.
  int64_t blocks_;
  int64_t shares_;  // Of the filters.
  int thread_count_;
  int64_t input_stride_;  // From one point's matrix to the next.
  int64_t output_stride_;
};

}  // namespace redpoll::cpu
