#include "backends/cpu/conv/winograd_tiles.hpp"

#include "backends/cpu/gemm/gemm.hpp"
#include "ir/usual_size.hpp"

namespace redpoll::cpu {
namespace {

constexpr size_t kMaxPoints = 6;
constexpr int64_t kMaxDepthTaps = 7;

// Fewer tiles in a block would not pay for reading the weights; more would push its transforms out of the cache.
constexpr int64_t kMinBlockTiles = 24;
constexpr int64_t kMaxBlockTiles = 60;

Extents as_volume(const Extents& shape) {
  return shape.size() == 5 ? shape : Extents{shape[0], 1, shape[1], shape[2], shape[3]};
}

}  // namespace

bool suits_winograd(const Conv& conv) {
  const Window& window = conv.window;
  const int rank = window.rank();
  const bool has_planes = rank == 2 || (rank == 3 && window.size[0] <= kMaxDepthTaps);
  return has_planes && window.size.sub(rank - 2, rank) == Extents{3, 3} && window.stride.product() == 1 &&
         window.dilation.product() == 1 && conv.groups == 1;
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
  const bool is_volume = result->rank() == 5;
  const double depth = channels * static_cast<double>(is_volume ? weights->dim(1).constant() : 1);
  const double planes = extent(0) * (is_volume ? extent(1) : 1);
  double least =
      9 * depth * filters * (planes * extent(-3) * extent(-2) * costs.direct_product + lanes * costs.direct_weight);
  int best = 0;
  for (int size = 2; size <= largest; size += 2) {
    const double tiles = planes * std::ceil(extent(-3) / size) * std::ceil(extent(-2) / size);
    const double cost =
        (size + 2) * (size + 2) *
        (depth * filters * (tiles + lanes * costs.transformed_weight) + tiles * (channels + filters) * kTransformCost);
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

WinogradTiles::WinogradTiles(int size, const Window& window, const Extents& input, const Extents& output,
                             DimValues& dims, const Context& context)
    : ukernels_(context.ukernels),
      threads_(context.threads),
      size_(size),
      products_(int64_t{size + 2} * (size + 2)),
      depth_taps_(window.rank() == 3 ? window.size[0] : 1),
      input_(as_volume(input)),
      pads_(window.rank() == 3 ? dims(window.pad_begin)
                               : Extents{0, dims(window.pad_begin[0]), dims(window.pad_begin[1])}),
      output_(as_volume(output)),
      row_length_(round_up(words(), ukernels_.lanes)),
      grid_{output_[0], div_up(output_[2], size), div_up(output_[3], size), output_[1]} {
  const int64_t tiles = grid_.product();
  const int64_t fitting = l2_cache_bytes() / 2 / kWordBytes / (products_ * (row_length_ + ukernels_.nr));
  blocks_ = div_up(tiles, std::clamp(fitting, kMinBlockTiles, kMaxBlockTiles));
  thread_count_ = threads_.worthwhile(static_cast<double>(tiles * products_ * depth_taps_ * words()) *
                                      static_cast<double>(filters()) / 32);
  // Threads that share a block each transform it, so the filters are divided only where blocks are too few.
  const int64_t panels = div_up(filters(), ukernels_.nr);
  if (blocks_ >= thread_count_ || panels == 1) blocks_ = std::min(tiles, round_up(blocks_, thread_count_));
  shares_ = std::min(panels, div_up(thread_count_, blocks_));
  // The extra line keeps the rows of one tile from falling into the same set of the cache.
  const int64_t block_tiles = div_up(tiles, blocks_);
  const int64_t stacks = std::min(block_tiles, div_up(block_tiles, output_[1]) + 1);
  input_stride_ = scratch_words((block_tiles + stacks * (depth_taps_ - 1)) * row_length_ + 1);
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
    std::array<int64_t, kMaxBlockTiles> rows;
    for (int64_t t = 0, next = 0; t < count; ++t, advance(tile, grid_)) {
      for (int64_t tap = t == 0 || tile[3] == 0 ? 0 : depth_taps_ - 1; tap < depth_taps_; ++tap, next += row_length_) {
        locate_pixels(tile, tile[3] + tap - pads_[0], image, zeros, pixels.data());
        steps.input(size_, pixels.data(), words(), inputs + next, input_stride_);
      }
      rows[t] = next - depth_taps_ * row_length_;
    }
    const int64_t panels = div_up(filters(), ukernels_.nr);
    const int64_t share = task % shares_;
    const int64_t first_filter = panels * share / shares_ * ukernels_.nr;
    const int64_t last_filter = std::min(filters(), panels * (share + 1) / shares_ * ukernels_.nr);
    for (int64_t filter = first_filter; filter < last_filter; filter += ukernels_.nr) {
      multiply(std::span(rows).first(count), filter, inputs, weights + filter * depth_taps_ * words() * products_,
               outputs, steps);
      transform_outputs(first, count, filter, outputs, steps);
    }
    if (steps.later) finish(first, count, first_filter, last_filter - first_filter, steps);
  });
}

void WinogradTiles::locate_pixels(const Extents& tile, int64_t z, const Word* image, const Word* zeros,
                                  const Word** pixels) const {
  const int side = size_ + 2;
  const int64_t top = tile[1] * size_ - pads_[1];
  const int64_t left = tile[2] * size_ - pads_[2];
  const int64_t step = words();
  const int64_t first = std::max<int64_t>(-left, 0);
  const int64_t last = std::min<int64_t>(input_[3] - left, side);
  std::fill_n(pixels, products_, zeros);
  if (z < 0 || z >= input_[1]) return;
  for (int64_t y = std::max<int64_t>(-top, 0); y < std::min<int64_t>(input_[2] - top, side); ++y) {
    const int64_t start = ((tile[0] * input_[1] + z) * input_[2] + top + y) * input_[3] + left;
    for (int64_t x = first; x < last; ++x) pixels[y * side + x] = image + (start + x) * step;
  }
}

void WinogradTiles::multiply(std::span<const int64_t> rows, int64_t filter, const Word* inputs, const Word* weights,
                             Word* outputs, const Steps& steps) const {
  std::array<int64_t, kMaxDepthTaps> starts;
  for (int64_t tap = 0; tap < depth_taps_; ++tap) starts[tap] = tap * row_length_;
  const int64_t taps = row_length_ == words() ? 1 : depth_taps_;
  const int64_t matrix = packed_words(ukernels_, depth_taps_ * words(), columns_from(filter));
  for (int64_t point = 0; point < products_; ++point, weights += matrix) {
    steps.multiply({inputs + point * input_stride_, rows.data(), std::ssize(rows), starts.data(), taps,
                    depth_taps_ / taps * words(), weights, columns_from(filter), weights + matrix},
                   outputs + point * output_stride_);
  }
  count_work(products_ * std::ssize(rows) * depth_taps_ * words());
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
    across = grid_[3] > 1 ? 1 : std::min(first + count - t, grid_[2] - tile[2]);
    const int64_t pixels = std::min(across * size_, output_[3] - tile[2] * size_);
    for (int64_t y = 0; y < extent_of(tile, filters).height; ++y) {
      const int64_t offset = (first_pixel(tile) + y * output_[3]) * steps.c_stride + filter;
      steps.later(ukernels_, {steps.c + offset, steps.c_stride, pixels, filters, offset, filter});
    }
  }
}

WinogradTile WinogradTiles::extent_of(const Extents& tile, int64_t channels) const {
  return {size_, std::min<int64_t>(size_, output_[2] - tile[1] * size_),
          std::min<int64_t>(size_, output_[3] - tile[2] * size_), output_[3], channels};
}

}  // namespace redpoll::cpu
