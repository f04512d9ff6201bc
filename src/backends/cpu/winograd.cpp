// 3 by 3 convolutions by Winograd's method, which needs 4 or 2.25 multiplications for each result in place of 9.
//
// A task transforms a block of tiles. For each panel of filters it then does one small product for each point of the
// transform, and transforms those back while they are in the cache.
#include "backends/cpu/creators.hpp"
#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/gemm.hpp"
#include "backends/cpu/weights.hpp"
#include "ir/usual_size.hpp"

namespace redpoll::cpu {
namespace {

constexpr int kMaxPoints = 6;

// Fewer tiles in a block would not pay for reading the weights; more would push its transforms out of the cache.
constexpr int64_t kMinBlockTiles = 24;
constexpr int64_t kMaxBlockTiles = 60;

// The size of tile that takes the least time, or 0 for a direct convolution. The costs are in multiply-adds.
int best_size(const Node& node, const Kernels& kernels) {
  constexpr double kTransformCost = 14;  // Of each element of a transformed tile.
  constexpr int64_t kUnknownExtent = 32;
  const auto extent = [&](int axis) {
    return static_cast<double>(usual_value(node.output()->dim(axis)).value_or(axis == 0 ? 1 : kUnknownExtent));
  };
  const auto channels = static_cast<double>(node.inputs[1]->dim(-1).constant());
  const double filters = extent(3);
  // Weights come from memory once in each run, at about a float in a cycle. Half of that hides behind arithmetic.
  const auto weight_cost = static_cast<double>(kernels.lanes);
  double least = 9 * channels * filters * (extent(0) * extent(1) * extent(2) + weight_cost);
  int best = 0;
  for (const int size : {2, 4}) {
    const double tiles = extent(0) * std::ceil(extent(1) / size) * std::ceil(extent(2) / size);
    const double cost = (size + 2) * (size + 2) *
                        (channels * filters * (tiles + weight_cost) + tiles * (channels + filters) * kTransformCost);
    if (cost < least) best = size;
    least = std::min(least, cost);
  }
  return best;
}

// For each point p, the filter's value there over the product of p's distances to the other finite points.
std::vector<ResizeTaps> filter_transform(int size, int64_t step) {
  const std::vector<double> points =
      size == 4 ? std::vector<double>{0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar}
                : std::vector<double>{0, 1, -1};
  std::vector<ResizeTaps> rows;
  for (const double p : points) {
    double distances = 1;
    for (const double q : points) distances *= q == p ? 1 : p - q;
    rows.push_back({3,
                    {0, step, 2 * step},
                    {static_cast<float>(1 / distances), static_cast<float>(p / distances),
                     static_cast<float>(p * p / distances)}});
  }
  rows.push_back({1, {2 * step}, {1}});
  return rows;
}

// [panels][points][points][channels][panel width].
Weights transform_filters(const Value* value, int size, const Context& context, PackedWeights& shared) {
  const int64_t filters = value->dim(0).constant();
  const int64_t channels = value->dim(3).constant();
  const int points = size + 2;
  const auto pack = [=](const float* source, float* packed) {
    const Kernels& kernels = context.kernels;
    const auto buffer = context.memory.allocate((9 + 3) * channels * kernels.panel_width * kFloatBytes);
    auto* const taps = static_cast<float*>(buffer.get());
    for (int64_t first = 0; first < filters; first += kernels.panel_width) {
      const int64_t columns = std::min(kernels.panel_width, filters - first);
      const int64_t matrix = packed_floats(kernels, channels, columns);
      float* const line = taps + 9 * matrix;
      kernels.pack({source + first * 9 * channels, 9 * channels, columns, 1, 9 * channels}, taps);
      for (const ResizeTaps& row : filter_transform(size, 3 * matrix)) {
        kernels.resize(taps, &row, 1, 3 * matrix, line);
        kernels.resize(line, filter_transform(size, matrix).data(), points, matrix, packed);
        packed += points * matrix;
      }
    }
  };
  return {
      value, kWinogradForm - size, packed_floats(context.kernels, channels * points * points, filters), pack, context,
      shared};
}

class WinogradTask {
 public:
  WinogradTask(const FusedConv& op, int size, const float* weights, const Context& context, const Call& call)
      : epilogue_(op.epilogue),
        kernels_(context.kernels),
        threads_(context.threads),
        call_(call),
        weights_(weights),
        size_(size),
        products_(int64_t{size + 2} * (size + 2)),
        pads_(call.dims(op.conv.window.pad_begin)),
        channels_(call.input(0).shape[3]),
        filters_(call.output().shape[3]),
        row_length_(round_up(channels_, kernels_.lanes)) {
    const Extents& out = call.output().shape;
    grid_ = {out[0], div_up(out[1], size), div_up(out[2], size)};
    const int64_t tiles = grid_.product();
    const int64_t fitting = l2_cache_bytes() / 2 / kFloatBytes / (products_ * (row_length_ + kernels_.panel_width));
    blocks_ = div_up(tiles, std::clamp(fitting, kMinBlockTiles, kMaxBlockTiles));
    thread_count_ =
        threads_.worthwhile(static_cast<double>(tiles * products_ * channels_) * static_cast<double>(filters_) / 32);
    // Threads that share a block each transform it, so the filters are divided only where blocks are too few.
    const int64_t panels = div_up(filters_, kernels_.panel_width);
    if (blocks_ >= thread_count_ || panels == 1) blocks_ = std::min(tiles, round_up(blocks_, thread_count_));
    shares_ = std::min(panels, div_up(thread_count_, blocks_));
    // The extra line keeps the rows of one tile from falling into the same set of the cache.
    const int64_t block_tiles = div_up(tiles, blocks_);
    input_stride_ = scratch_floats(block_tiles * row_length_ + 1);
    output_stride_ = scratch_floats(block_tiles * kernels_.panel_width + 1);
  }

  int64_t scratch_size() const { return scratch_floats(channels_) + thread_count_ * floats_per_thread(); }

  void operator()(std::byte* scratch) const {
    float* const zeros = as_floats(scratch);
    std::fill_n(zeros, channels_, 0.0F);
    threads_.run(blocks_ * shares_, thread_count_, [&](int64_t task, int thread) {
      float* const inputs = zeros + scratch_floats(channels_) + thread * floats_per_thread();
      const int64_t first = grid_.product() * (task / shares_) / blocks_;
      const int64_t count = grid_.product() * (task / shares_ + 1) / blocks_ - first;
      transform_inputs(first, count, zeros, inputs);
      const int64_t panels = div_up(filters_, kernels_.panel_width);
      for (int64_t panel = panels * (task % shares_) / shares_; panel < panels * (task % shares_ + 1) / shares_;
           ++panel) {
        const int64_t filter = panel * kernels_.panel_width;
        float* const outputs = inputs + products_ * input_stride_;
        multiply(count, filter, inputs, outputs);
        transform_outputs(first, count, filter, outputs);
      }
    });
  }

 private:
  int64_t floats_per_thread() const { return products_ * (input_stride_ + output_stride_); }
  int64_t columns_from(int64_t filter) const { return std::min(kernels_.panel_width, filters_ - filter); }

  // Calls `visit(i, pixel)` for each of a tile's `side` by `side` pixels, with -1 for one outside `shape`.
  template <class Visit>
  void for_each_pixel(const Extents& tile, int side, const Extents& pads, const Extents& shape,
                      const Visit& visit) const {
    for (int64_t i = 0, y = tile[1] * size_ - pads[0]; i < int64_t{side} * side; ++y) {
      for (int64_t x = tile[2] * size_ - pads[1], end = x + side; x < end; ++x) {
        visit(i++, y >= 0 && y < shape[1] && x >= 0 && x < shape[2] ? (tile[0] * shape[1] + y) * shape[2] + x : -1);
      }
    }
  }

  void transform_inputs(int64_t first, int64_t count, const float* zeros, float* inputs) const {
    const TensorRef& in = call_.input(0);
    std::array<const float*, size_t{kMaxPoints} * kMaxPoints> pixels;
    Extents tile = unravel(first, grid_);
    for (int64_t t = 0; t < count; ++t, advance(tile, grid_)) {
      for_each_pixel(tile, size_ + 2, pads_, in.shape, [&](int64_t i, int64_t pixel) {
        pixels[i] = pixel < 0 ? zeros : in.as<float>() + pixel * channels_;
      });
      kernels_.winograd_input(size_, pixels.data(), channels_, inputs + t * row_length_, input_stride_);
    }
  }

  void multiply(int64_t count, int64_t filter, const float* inputs, float* outputs) const {
    std::array<int64_t, kMaxBlockTiles> rows;
    for (int64_t t = 0; t < count; ++t) rows[t] = t * row_length_;
    const int64_t start = 0;
    const int64_t matrix = packed_floats(kernels_, channels_, columns_from(filter));
    const float* weights = weights_ + filter * channels_ * products_;
    for (int64_t point = 0; point < products_; ++point, weights += matrix) {
      kernels_.multiply({inputs + point * input_stride_, rows.data(), count, &start, 1, channels_, weights,
                         columns_from(filter), weights + matrix},
                        {outputs + point * output_stride_, kernels_.panel_width});
    }
  }

  void transform_outputs(int64_t first, int64_t count, int64_t filter, const float* outputs) const {
    const auto from_filter = [&](const float* array) { return array != nullptr ? array + filter : nullptr; };
    const Finish finish{call_.output().as<float>() + filter,
                        0,
                        false,
                        from_filter(epilogue_.bias(call_)),
                        from_filter(epilogue_.residual(call_)),
                        epilogue_.bounds()};
    const Extents no_pads{0, 0};
    std::array<int64_t, size_t{kMaxPoints} * kMaxPoints> offsets;
    Extents tile = unravel(first, grid_);
    for (int64_t t = 0; t < count; ++t, advance(tile, grid_)) {
      for_each_pixel(tile, size_, no_pads, call_.output().shape,
                     [&](int64_t i, int64_t pixel) { offsets[i] = pixel < 0 ? -1 : pixel * filters_; });
      kernels_.winograd_output(size_, outputs + t * kernels_.panel_width, output_stride_, offsets.data(),
                               columns_from(filter), finish);
      for (int i = 0; epilogue_.second_pass() != nullptr && i < size_ * size_; ++i) {
        if (offsets[i] >= 0)
          kernels_.unary(*epilogue_.second_pass(), finish.c + offsets[i], finish.c + offsets[i], columns_from(filter));
      }
    }
  }

  const Epilogue& epilogue_;
  const Kernels& kernels_;
  Threads threads_;
  const Call& call_;
  const float* weights_;
  int size_;
  int64_t products_;  // One for each point of a transformed tile.
  Extents pads_;
  int64_t channels_;
  int64_t filters_;
  int64_t row_length_;
  Extents grid_;  // Of tiles.
  int64_t blocks_;
  int64_t shares_;  // Of the filters.
  int thread_count_;
  int64_t input_stride_;  // From one point's matrix to the next.
  int64_t output_stride_;
};

class WinogradKernel final : public Kernel {
 public:
  WinogradKernel(const Node& node, int size, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const FusedConv>(node.op)),
        size_(size),
        context_(std::move(context)),
        weights_(transform_filters(node.inputs[1], size, context_, shared)) {}

  bool reads(size_t input) const override { return input != 1; }

  Task prepare(const Call& call) const override {
    const WinogradTask task(*op_, size_, weights_.get(call.input(1), nullptr), context_, call);
    return {task, task.scratch_size() * kFloatBytes, size_ == 4 ? "winograd 4" : "winograd 2",
            operations_of(call.output(), 9 * call.input(0).shape[3])};
  }

 private:
  std::shared_ptr<const FusedConv> op_;
  int size_;
  Context context_;
  Weights weights_;
};

}  // namespace

std::unique_ptr<Kernel> create_winograd(const Node& node, const Context& context, PackedWeights& packed) {
  const Conv& conv = node.as<FusedConv>()->conv;
  const Extents ones{1, 1};
  const bool applies = conv.window.size == Extents{3, 3} && conv.window.stride == ones &&
                       conv.window.dilation == ones && conv.groups == 1 && node.inputs[1]->constant;
  const int size = applies ? best_size(node, context.kernels) : 0;
  return size > 0 ? std::make_unique<WinogradKernel>(node, size, context, packed) : nullptr;
}

}  // namespace redpoll::cpu
