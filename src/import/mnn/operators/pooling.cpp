#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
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

// Whether some size of image leaves a window that starts or ends in the padding, or is larger than all there is.
bool may_stray(const Pooling& p) {
  const Window& window = p.window.window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t before = window.pad_begin[axis].constant();
    const int64_t after = window.pad_end[axis].constant();
    const int64_t size = window.size[axis];
    if (before >= size || after + (p.rounds_up ? window.stride[axis] - 1 : 0) >= size) return true;
    if (p.averages && p.counts_padding && before + after > 0 && size > before + after + 1) return true;
  }
  return false;
}

// MNN keeps the windows that see only padding. Their maximum is the nearest pixel, and their mean is 0.
Value* pool_with_strays(Builder& b, const Pooling& p, Value* images) {
  const Window& window = p.window.window;
  Shape before{0};
  Shape after{0};
  Shape overhang{0};
  Shape one_image{1};
  for (int axis = 0; axis < window.rank(); ++axis) {
    one_image.push_back(images->dim(axis + 1));
    before.push_back(window.pad_begin[axis]);
    after.push_back(window.pad_end[axis]);
    const Dim spare = one_image.back() + before.back() + after.back() - window.size[axis];
    overhang.push_back(
        (p.rounds_up ? ceil_div(max(spare, 0), window.stride[axis]) * window.stride[axis] : max(spare, 0)) - spare);
  }
  for (Shape* list : {&before, &after, &overhang}) list->emplace_back(0);
  one_image.emplace_back(1);
  Window inner(window.size);
  inner.stride = window.stride;
  const Shape none(before.size(), 0);
  const auto pooled = [&](PoolKind kind, Value* x, PadMode mode, Value* padding) {
    return pool(b, kind, pad(b, pad(b, x, before, after, mode, padding), none, overhang, mode), inner);
  };
  if (!p.averages) return pooled(PoolKind::kMax, images, PadMode::kEdge, nullptr);
  Value* counts = pooled(PoolKind::kSum, filled(b, images->dtype(), one_image, 1), PadMode::kConstant,
                         b.scalar(images->dtype(), p.counts_padding ? 1 : 0));
  return div(b, pooled(PoolKind::kSum, images, PadMode::kConstant, nullptr), binary(b, BinaryKind::kMax, counts, 1.0));
}

Value* pool_images(Builder& b, const Pooling& p, Value* x, bool for_positions) {
  return on_images(b, x, p.format, p.window.window.rank(), [&](Value* images) {
    Window window = p.window.over(images);
    if (!p.gives_positions && may_stray(p)) return pool_with_strays(b, p, images);
    const Shape none(window.rank(), 0);
    const bool is_padded = window.pad_begin != none || window.pad_end != none;
    // A window that is larger than the padded image shrinks to it.
    for (int axis = 0; axis < window.rank(); ++axis) {
      const Dim uncovered = window.size[axis] - window.pad_begin[axis];
      if (p.window.pads_to_same || less(window.pad_end[axis] + 1, uncovered) == 0) continue;
      window.pad_end[axis] = max(uncovered - images->dim(axis + 1), window.pad_end[axis]);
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

// A mean counts the padding of the rows and columns, but not that of the depth.
Lowering read_pool_3d(Operation& n) {
  const auto& options = n.options<fb::Pool3D>();
  if (options.is_global()) return global(options.averages(), n.format());
  std::vector<int64_t> pads = integers_of(options.pads());
  Pooling planes{
      {Extents(integers_of(options.kernel())), Extents(integers_of(options.strides())), pads, options.padding()},
      n.format(),
      options.averages(),
      options.padding() == fb::Padding::Explicit};
  Window& window = planes.window.window;
  validate(window.rank() == 3 && window.stride.size() == 3, "the window has {} axes", window.rank());
  if (!planes.averages || !planes.counts_padding || window.pad_begin[0] == 0) return sliding(planes);

  Pooling depths{{{window.size[0], 1, 1}, {window.stride[0], 1, 1}, {pads[0], 0, 0}, fb::Padding::Explicit},
                 n.format(),
                 true,
                 false};
  window.size[0] = window.stride[0] = 1;
  window.pad_begin[0] = window.pad_end[0] = 0;
  return [planes, depths](Builder& b, const Operands& x) {
    return pool_images(b, depths, pool_images(b, planes, x[0], false), false);
  };
}

constexpr OperatorEntry kPoolingTable[] = {
    {OpType::Pooling, read_pool, Int8Role::kKeepsScale},
    {OpType::Pooling3D, read_pool_3d, Int8Role::kKeepsScale},
};

}  // namespace

OperatorTable pooling_operators() { return kPoolingTable; }

}  // namespace redpoll::mnn
