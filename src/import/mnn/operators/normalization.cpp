#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::mnn {
namespace {

struct Affine {
  Tensor scales;
  Tensor bias;
};

template <class Options>
Affine read_affine(Operation& n, const Options& options, const List<int64_t>* external) {
  return {n.storage.vector(DType::kFloat32, n.storage.locate(bytes_of(options.scales()), external, 0)),
          n.storage.vector(DType::kFloat32, n.storage.locate(bytes_of(options.bias()), external, 1))};
}

// `shaped` makes a vector broadcast against `x`.
Value* scale_and_shift(Builder& b, const Affine& affine, Value* x, FunctionRef<Value*(const Tensor&)> shaped) {
  if (affine.scales.size() > 0) x = mul(b, x, shaped(affine.scales));
  return affine.bias.size() > 0 ? add(b, x, shaped(affine.bias)) : x;
}

Value* apply_per_channel(Builder& b, const Affine& affine, Value* x, Format format) {
  return scale_and_shift(b, affine, x, [&](const Tensor& vector) { return per_channel(b, vector, x, format); });
}

Value* over_root(Builder& b, Value* x, Value* squares, float epsilon) {
  return div(b, x, unary(b, UnaryKind::kSqrt, add(b, squares, epsilon)));
}

Lowering read_scale(Operation& n) {
  const auto& options = n.options<fb::Scale>();
  return [affine = read_affine(n, options, options.external()), format = n.format()](Builder& b, const Operands& x) {
    return apply_per_channel(b, affine, x[0], format);
  };
}

// An InstanceNorm takes the mean and the variance as operands.
Lowering read_batch_norm(Operation& n) {
  const auto& options = n.options<fb::BatchNorm>();
  return [affine = read_affine(n, options, nullptr), mean = n.storage.floats(options.mean()),
          variance = n.storage.floats(options.variance()), epsilon = options.epsilon(),
          format = n.format()](Builder& b, const Operands& x) {
    const auto statistic = [&](size_t input, const Tensor& own) {
      return x.optional(input) != nullptr ? x[input] : per_channel(b, own, x[0], format);
    };
    return apply_per_channel(b, affine, over_root(b, sub(b, x[0], statistic(1, mean)), statistic(2, variance), epsilon),
                             format);
  };
}

Lowering read_moments(Operation& n) {
  const auto& options = n.options<fb::Moments>();
  return [given = integers_of(options.axes()), keep = options.keep_axes()](Builder& b, const Operands& x) {
    const std::vector<int64_t> axes = given.empty() ? axes_from(x[0]) : given;
    Value* mean = reduce(b, ReduceKind::kMean, x[0], axes);
    Value* deviation = sub(b, x[0], mean);
    Value* variance = reduce(b, ReduceKind::kMean, mul(b, deviation, deviation), axes, keep && !given.empty());
    return Values{reshape(b, mean, variance->shape()), variance};
  };
}

struct LayerNorm {
  Value* over_last(Builder& b, Value* x, int count) const {
    const int first = x->axis(-count);
    return scale_and_shift(b, affine, norm(b, x, first, epsilon, centered), [&](const Tensor& vector) {
      return reshape(b, b.constant(vector), Shape(x->shape().begin() + first, x->shape().end()));
    });
  }

  Value* operator()(Builder& b, Value* x) const {
    if (groups > 1) {
      const Dim size = floor_div(product(std::span(x->shape()).subspan(x->axis(1))), groups);
      return reshape(b, over_last(b, reshape(b, x, {x->dim(0), groups, size}), 1), x->shape());
    }
    Permutation order = identity_permutation(x->rank());
    const auto stays = [&](int axis) {
      return std::ranges::none_of(axes, [&](int64_t named) { return x->axis(named) == axis; });
    };
    const auto count = static_cast<int>(order.end() - std::stable_partition(order.begin(), order.end(), stays));
    return transpose(b, over_last(b, transpose(b, x, order), count), inverse(order));
  }

  Affine affine;
  std::vector<int64_t> axes;
  int64_t groups;
  float epsilon;
  bool centered;
};

Lowering read_layer_norm(Operation& n) {
  const auto& options = n.options<fb::LayerNorm>();
  LayerNorm layer{read_affine(n, options, options.external()), integers_of(options.axes()), options.groups(),
                  options.epsilon(), !options.rms()};
  if (layer.axes.empty()) layer.axes = {-1};
  if (n.op.format() == Format::NC4HW4) layer.axes = {1};
  return [layer](Builder& b, const Operands& x) {
    if (x.optional(1) == nullptr) return Values{layer(b, x[0])};
    Value* sum = add(b, x[0], x[1]);
    return Values{sum, layer(b, sum)};
  };
}

Lowering read_normalize(Operation& n) {
  const auto& options = n.options<fb::Normalize>();
  return [affine = Affine{n.storage.floats(options.scales())}, across_pixels = options.across_pixels() != 0,
          epsilon = options.epsilon()](Builder& b, const Operands& x) {
    Value* squares =
        reduce(b, ReduceKind::kSum, mul(b, x[0], x[0]), across_pixels ? axes_from(x[0], 1) : std::vector<int64_t>{1});
    return apply_per_channel(b, affine, over_root(b, x[0], squares, epsilon), Format::NCHW);
  };
}

Lowering read_lrn(Operation& n) {
  const auto& options = n.options<fb::Lrn>();
  validate(options.size() > 0, "the size cannot be {}", options.size());
  return [size = int64_t{options.size()}, alpha = options.alpha(), beta = options.beta(), bias = options.bias(),
          within_channel = options.within_channel() != 0, format = n.format()](Builder& b, const Operands& x) {
    return on_images(b, x[0], format, 2, [&](Value* images) {
      const int64_t before = size / 2;
      const int64_t after = size - 1 - before;
      if (!within_channel)
        return local_response_norm(b, images, before, after, bias, alpha / static_cast<float>(size), beta);
      const StoredWindow square({size, size}, {}, {before, before, after, after}, fb::Padding::Explicit);
      Value* means = pool(b, PoolKind::kMeanWithPadding, mul(b, images, images), square.window);
      return div(b, images, binary(b, BinaryKind::kPow, unary(b, {UnaryKind::kAffine, alpha, bias}, means), beta));
    });
  };
}

Lowering read_softmax(Operation& n) {
  return [axis = n.options<fb::Axis>().axis()](Builder& b, const Operands& x) { return softmax(b, x[0], axis); };
}

Results lower_cosine_similarity(Builder& b, const Operands& x) {
  constexpr float kEpsilon = 1e-8F;
  const int64_t axis = demand_integer(b, x[2]);
  const auto dot = [&](Value* left, Value* right) {
    return reduce(b, ReduceKind::kSum, mul(b, left, right), {axis}, false);
  };
  return over_root(b, dot(x[0], x[1]), mul(b, dot(x[0], x[0]), dot(x[1], x[1])), kEpsilon);
}

constexpr OperatorEntry kNormalizationTable[] = {
    {OpType::BatchNorm, read_batch_norm},
    {OpType::CosineSimilarity, plain<lower_cosine_similarity>},
    {OpType::InstanceNorm, read_batch_norm},
    {OpType::LRN, read_lrn},
    {OpType::LayerNorm, read_layer_norm, Int8Role::kComputes},
    {OpType::Moments, read_moments},
    {OpType::Normalize, read_normalize},
    {OpType::Scale, read_scale, Int8Role::kComputes},
    {OpType::Softmax, read_softmax, Int8Role::kComputes},
};

}  // namespace

OperatorTable normalization_operators() { return kNormalizationTable; }

}  // namespace redpoll::mnn
