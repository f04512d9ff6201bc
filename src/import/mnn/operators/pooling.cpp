#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/reduce.hpp"

namespace redpoll::mnn {
namespace {

struct Pooling {
  StoredWindow window;
  Format format;
  bool averages;
  bool counts_padding;
  bool rounds_up = false;
  bool gives_positions = false;
};

Lowering global(bool averages, Format format) {
  return [averages, format](Builder& b, const Operands& x) {
    std::vector<int64_t> axes = axes_from(x[0], 1);
    std::erase(axes, x[0]->axis(format == Format::NHWC ? -1 : 1));
    return reduce(b, averages ? ReduceKind::kMean : ReduceKind::kMax, x[0], axes);
  };
}

Value* pool_images(Builder& b, const Pooling& p, Value* x, bool for_positions) {
  return on_images(b, x, p.format, p.window.window.rank(), [&](Value* images) {
    Window window = p.window.over(images);
    const Shape none(window.rank(), 0);
    const bool is_padded = window.pad_begin != none || window.pad_end != none;
    // A window that is larger than the image shrinks to it.
    for (int axis = 0; !is_padded && axis < window.rank(); ++axis) {
      window.pad_end[axis] = max(window.size[axis] - images->dim(axis + 1), 0);
    }
    if (for_positions) return as_int32(b, pool(b, PoolKind::kArgMax, images, window, p.rounds_up));
    const PoolKind mean = p.counts_padding && is_padded ? PoolKind::kMeanWithPadding : PoolKind::kMean;
    return pool(b, p.averages ? mean : PoolKind::kMax, images, window, p.rounds_up);
  });
}

Lowering sliding(Pooling pooling) {
  return [p = std::move(pooling)](Builder& b, const Operands& x) {
    Values results{pool_images(b, p, x[0], false)};
    if (p.gives_positions) results.push_back(pool_images(b, p, x[0], true));
    return results;
  };
}

Lowering read_pool(Operation& n) {
  const auto& options = n.options<fb::Pool2D>();
  if (!options.averages() && n.output_count() == 1) n.int8_role = Int8Role::kMoves;
  if (options.is_global()) return global(options.averages(), n.format());
  std::vector<int64_t> pads = integers_of(options.pads());
  const bool is_explicit = options.padding() == fb::Padding::Explicit;
  const bool counts_padding = options.divisor() == fb::Divisor::Unstated
                                  ? is_explicit && pads.empty()
                                  : options.divisor() == fb::Divisor::WithPadding;
  if (pads.size() == 2) pads = {pads[0], 0, pads[1], 0};  // Both ends of a signal.
  if (pads.empty()) pads = {options.pad_y(), options.pad_x()};
  // The converter leaves out the strides where the source does.
  const Extents strides{std::max(options.stride_y(), 1), std::max(options.stride_x(), 1)};
  return sliding({{{options.kernel_y(), options.kernel_x()}, strides, pads, options.padding()},
                  n.format(),
                  options.averages(),
                  counts_padding,
                  is_explicit && options.rounds_up(),
                  n.output_count() > 1});
}

Lowering read_pool_3d(Operation& n) {
  const auto& options = n.options<fb::Pool3D>();
  if (options.is_global()) return global(options.averages(), n.format());
  return sliding({{Extents(integers_of(options.kernel())), Extents(integers_of(options.strides())),
                   integers_of(options.pads()), options.padding()},
                  n.format(),
                  options.averages(),
                  options.padding() == fb::Padding::Explicit});
}

constexpr OperatorEntry kPoolingTable[] = {
    {OpType::Pooling, read_pool, Int8Role::kKeepsScale},
    {OpType::Pooling3D, read_pool_3d, Int8Role::kKeepsScale},
};

}  // namespace

OperatorTable pooling_operators() { return kPoolingTable; }

}  // namespace redpoll::mnn
