#include "backends/cpu/conv/winograd_tiles.hpp"

#include "backends/cpu/gemm/gemm.hpp"
#include "ir/usual_size.hpp"

namespace redpoll::cpu {
namespace {

constexpr size_t kMaxPoints = 6;

// Fewer tiles in a block would not pay for reading the weights; more would push its transforms out of the cache.
constexpr int64_t kMinBlockTiles = 24;
constexpr int64_t kMaxBlockTiles = 60;

}  // namespace

bool suits_winograd(const Conv& conv) {
  const Extents ones{1, 1};
  const Window& window = conv.window;
  return window.size == Extents{3, 3} && window.stride == ones && window.dilation == ones && conv.groups == 1;
}

int best_tile_size(const Value* weights, const Value* result, const WinogradCosts& costs, int largest,
                   const Microkernels& ukernels) {
  constexpr double kTransformCost = 14;  // Of each element of a transformed tile.
  constexpr int64_t kUnknownExtent = 32;
  const auto extent = [&](int axis) {
    return static_cast<double>(usual_value(result->dim(axis)).value_or(axis == 0 ? 1 : kUnknownExtent));
  };
  const auto channels = static_cast<double>(weights->dim(-1).constant());
  const auto filters = static_cast<double>(weights->dim(0).constant());
  const auto lanes = static_cast<double>(ukernels.lanes);
  double least =
      9 * channels * filters * (extent(0) * extent(1) * extent(2) * costs.direct_product + lanes * costs.direct_weight);
  int best = 0;
  for (int size = 2; size <= largest; size += 2) {
    const double tiles = extent(0) * std::ceil(extent(1) / size) * std::ceil(extent(2) / size);
    const double cost = (size + 2) * (size + 2) *
                        (channels * filters * (tiles + lanes * costs.transformed_weight) +
                         tiles * (channels + filters) * kTransformCost);
    if (cost < least) best = size;
    least = std::min(least, cost);
  }
  return best;
}

FilterTransform::FilterTransform(int size, int64_t channels, bool stays_whole, const Context& context)
    : ukernels_(context.ukernels),
      size_(size),
      channels_(channels),
      stays_whole_(stays_whole),
      buffer_(context.allocate<float>((9 + 3 + 1) * channels * ukernels_.nr)) {}

// For each point p, the filter's value there over the product of p's distances to the other finite points.
std::vector<std::vector<BlendTap>> FilterTransform::rows(int64_t step) const {
  const double near = stays_whole_ || size_ == 2 ? 1 : kWinogradNear;
  const double far = stays_whole_ ? 2 : kWinogradFar;
  std::vector<double> points{0, near, -near, far, -far};
  points.resize(size_ + 1);
  std::vector<std::vector<BlendTap>> result;
  for (const double p : points) {
    double distances = 1;
    for (const double q : points) distances *= q == p || stays_whole_ ? 1 : p - q;
    result.push_back({{0, static_cast<float>(1 / distances)},
                      {step, static_cast<float>(p / distances)},
                      {2 * step, static_cast<float>(p * p / distances)}});
  }
  result.push_back({{2 * step, 1}});
  return result;
}

void FilterTransform::operator()(const float* filters, int64_t columns,
                                 FunctionRef<void(const float*, int64_t)> take) const {
  const int64_t matrix = packed_words(ukernels_, channels_, columns);
  float* const taps = buffer_.get();
  float* const line = taps + 9 * matrix;
  float* const point = line + 3 * matrix;
  ukernels_.pack({filters, 9 * channels_, columns, 1, 9 * channels_}, taps);
  const auto across = rows(matrix);
  for (const std::vector<BlendTap>& down : rows(3 * matrix)) {
    ukernels_.blend(taps, std::array{Blend{down, 0}}, 3 * matrix, line);
    for (const std::vector<BlendTap>& row : across) {
      ukernels_.blend(line, std::array{Blend{row, 0}}, matrix, point);
      take(point, round_up(columns, ukernels_.lanes));
    }
  }
}

WinogradTiles::WinogradTiles(int size, const Extents& input, const Extents& pads, const Extents& output,
                             const Context& context)
    : ukernels_(context.ukernels),
      threads_(context.threads),
      size_(size),
      products_(int64_t{size + 2} * (size + 2)),
      input_(input),
      pads_(pads),
      output_(output),
      row_length_(round_up(words(), ukernels_.lanes)),
      grid_{output[0], div_up(output[1], size), div_up(output[2], size)} {
  const int64_t tiles = grid_.product();
  const int64_t fitting = l2_cache_bytes() / 2 / kWordBytes / (products_ * (row_length_ + ukernels_.nr));
  blocks_ = div_up(tiles, std::clamp(fitting, kMinBlockTiles, kMaxBlockTiles));
  thread_count_ =
      threads_.worthwhile(static_cast<double>(tiles * products_ * words()) * static_cast<double>(filters()) / 32);
  // Threads that share a block each transform it, so the filters are divided only where blocks are too few.
  const int64_t panels = div_up(filters(), ukernels_.nr);
  if (blocks_ >= thread_count_ || panels == 1) blocks_ = std::min(tiles, round_up(blocks_, thread_count_));
  shares_ = std::min(panels, div_up(thread_count_, blocks_));
  // The extra line keeps the rows of one tile from falling into the same set of the cache.
  const int64_t block_tiles = div_up(tiles, blocks_);
  input_stride_ = scratch_words(block_tiles * row_length_ + 1);
  output_stride_ = scratch_words(block_tiles * ukernels_.nr + 1);
}

void WinogradTiles::run(const Word* image, const Word* weights, const Steps& steps, Word* scratch) const {
  Word* const zeros = scratch;
  std::fill_n(zeros, words(), Word{});
  threads_.run(blocks_ * shares_, thread_count_, [&](int64_t task, int thread) {
    Word* const inputs = zeros + scratch_words(words()) + thread * words_per_thread();
    Word* const outputs = inputs + products_ * input_stride_;
    const int64_t first = grid_.product() * (task / shares_) / blocks_;
    const int64_t count = grid_.product() * (task / shares_ + 1) / blocks_ - first;
    std::array<const Word*, kMaxPoints * kMaxPoints> pixels;
    Extents tile = unravel(first, grid_);
    for (int64_t t = 0; t < count; ++t, advance(tile, grid_)) {
      locate_pixels(tile, image, zeros, pixels.data());
      steps.input(size_, pixels.data(), words(), inputs + t * row_length_, input_stride_);
    }
    const int64_t panels = div_up(filters(), ukernels_.nr);
    const int64_t share = task % shares_;
    const int64_t first_filter = panels * share / shares_ * ukernels_.nr;
    const int64_t last_filter = std::min(filters(), panels * (share + 1) / shares_ * ukernels_.nr);
    for (int64_t filter = first_filter; filter < last_filter; filter += ukernels_.nr) {
      multiply(count, filter, inputs, weights + filter * words() * products_, outputs, steps);
      transform_outputs(first, count, filter, outputs, steps);
    }
    if (steps.later) finish(first, count, first_filter, last_filter - first_filter, steps);
  });
}

void WinogradTiles::locate_pixels(const Extents& tile, const Word* image, const Word* zeros,
                                  const Word** pixels) const {
  const int side = size_ + 2;
  const int64_t top = tile[1] * size_ - pads_[0];
  const int64_t left = tile[2] * size_ - pads_[1];
  const int64_t step = words();
  const int64_t first = std::max<int64_t>(-left, 0);
  const int64_t last = std::min<int64_t>(input_[2] - left, side);
  std::fill_n(pixels, products_, zeros);
  for (int64_t y = std::max<int64_t>(-top, 0); y < std::min<int64_t>(input_[1] - top, side); ++y) {
    const int64_t start = (tile[0] * input_[1] + top + y) * input_[2] + left;
    for (int64_t x = first; x < last; ++x) pixels[y * side + x] = image + (start + x) * step;
  }
}

void WinogradTiles::multiply(int64_t count, int64_t filter, const Word* inputs, const Word* weights, Word* outputs,
                             const Steps& steps) const {
  std::array<int64_t, kMaxBlockTiles> rows;
  for (int64_t t = 0; t < count; ++t) rows[t] = t * row_length_;
  const int64_t start = 0;
  const int64_t matrix = packed_words(ukernels_, words(), columns_from(filter));
  for (int64_t point = 0; point < products_; ++point, weights += matrix) {
    steps.multiply({inputs + point * input_stride_, rows.data(), count, &start, 1, words(), weights,
                    columns_from(filter), weights + matrix},
                   outputs + point * output_stride_);
  }
}

void WinogradTiles::transform_outputs(int64_t first, int64_t count, int64_t filter, const Word* outputs,
                                      const Steps& steps) const {
  Extents tile = unravel(first, grid_);
  for (int64_t t = 0; t < count; ++t, advance(tile, grid_)) {
    steps.output(extent_of(tile, columns_from(filter)), outputs + t * ukernels_.nr, output_stride_, first_pixel(tile),
                 filter);
  }
}

// Tiles that lie side by side are taken together, for runs that are long.
void WinogradTiles::finish(int64_t first, int64_t count, int64_t filter, int64_t filters, const Steps& steps) const {
  for (int64_t t = first, across = 0; t < first + count; t += across) {
    const Extents tile = unravel(t, grid_);
    across = std::min(first + count - t, grid_[2] - tile[2]);
    const int64_t pixels = std::min(across * size_, output_[2] - tile[2] * size_);
    for (int64_t y = 0; y < extent_of(tile, filters).height; ++y) {
      const int64_t offset = (first_pixel(tile) + y * output_[2]) * steps.c_stride + filter;
      steps.later(ukernels_, {steps.c + offset, steps.c_stride, pixels, filters, offset, filter});
    }
  }
}

WinogradTile WinogradTiles::extent_of(const Extents& tile, int64_t channels) const {
  return {size_, std::min<int64_t>(size_, output_[1] - tile[1] * size_),
          std::min<int64_t>(size_, output_[2] - tile[2] * size_), output_[2], channels};
}

}  // namespace redpoll::cpu
